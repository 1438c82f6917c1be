"""The views of each earlier format, as digests, so that `verify` can check an older file's own.

When a new format is opened, add the views of the one before it.
"""

import hashlib

DIGESTS = {
    1: {
        "boards": "02517dc39ef0f6ba3f2a0aca35a1e77dce2542cc",
        "boards_live": "f61bda9642b414d9029c1805527c5e4aad1a2a56",
        "crux_forecasts": "4f84e9be18557b487db4d0925b5b6836cf7a190b",
        "crux_scores": "6b343dd0b3bab7dfe1df459157a4321ec3ff33c9",
        "forecast_scores": "534718b1437c303904006e0c57bfca466d47f508",
        "inferability": "a5f50b6b8c875237ba7805c66f6f6f8e54288f56",
        "inferability_articles": "3f9ad89e247252ab3ee72e1102bb44f977f84ac9",
        "inferability_failures": "d85638c413d5921c7842c080db1c94062439d5c2",
        "inferability_forecasts": "2ff4c305f542a90fe398bd753a9f0780b080c45d",
        "ledger_entries": "535dca5ce6d00d1f62160f71d7127259136d986a",
        "market_choices": "2bc8104f577d1a2114703ca8ef0aab74a165706f",
        "model_calls": "d8eee56c5aa6e6d775481eaf71427c63af5dfe07",
        "news": "c3497e8ffe66fcc05e9dd9adff7ab1cb1df942bd",
        "prices": "112d6808caafeee846262477835bcb9107d9684a",
        "provenance": "103e1c4567db442e12b01a432afe7e7985510a30",
        "quotes": "89822be1f3c512600c44dc244f60f2ecc278dda6",
        "scoreboard": "5ebe9e22f3304e954a421aada4e52c84e9868f90",
        "scoreboard_by_inferability": "cd239ffe482303970cd867a369bc157fee05edad",
        "scoreboard_live": "c00d60ce268699b7e0956684fd1ed4d532d66960",
        "set_aside": "3f4e2afed6b7bdae150ee0cd70376f756ee75475",
        "stamps": "b4e34e4612ceed455e6d6e4bb383bd4836506a08",
        "verdict_history": "a32ac540f15d89e453671c88dd8f8d91f1898ac1",
        "window_scores": "a3fbbdb4ab403642ad787ea543c6d6f3a20e74ae",
        "youden": "431613948104c9253c06ff6a199ee61f4ace959a",
    },
}


def digest(definition: str) -> str:
    """Identifies a `CREATE VIEW` statement, given without its semicolon."""
    return hashlib.sha256(definition.encode()).hexdigest()[:40]
