"""Cheap readings that change when a part of the database does, so that readers can cache."""

from cruxd.state.database import Database


def results(db: Database) -> tuple[object, ...]:
    """Every fact extends the ledger, and every rescoring dates its window's baselines."""
    return tuple(
        db.rows(
            """SELECT (SELECT max(position) FROM ledger), (SELECT total(scored_at) FROM baselines),
                (SELECT total(voi_kl) FROM standings)"""
        )[0]
    )


def final_results(db: Database) -> tuple[object, ...]:
    """A final window's scores change only by a correction, which ranks the models again."""
    facts = db.rows(
        """SELECT (SELECT max(id) FROM window_changes WHERE status = 'final'),
            (SELECT max(id) FROM verdicts WHERE stage IN ('override', 're-resolve'))"""
    )
    return tuple(tuple(row) for row in facts + db.rows("SELECT * FROM standings"))


def assessments(db: Database) -> tuple[object, ...]:
    """A result is added, or goes stale when its market's outcome or its crux's verdict changes."""
    facts = db.rows(
        """SELECT (SELECT max(id) FROM assessment_results), (SELECT max(id) FROM closures),
            (SELECT max(c.verdict_id) FROM assessments a JOIN cruxes c ON c.id = a.crux_id)"""
    )
    return tuple(facts[0]), final_results(db)


def quotes(db: Database) -> object:
    return db.value("SELECT group_concat(market_id || ' ' || price) FROM latest_quotes")


def health(db: Database) -> tuple[object, ...]:
    return tuple(
        db.rows(
            """SELECT (SELECT value FROM meta WHERE key = 'pulse'),
                (SELECT total(tried_at) + total(failures) FROM schedule),
                (SELECT group_concat(state) FROM feeds),
                (SELECT max(id) FROM calls), (SELECT max(id) FROM articles)"""
        )[0]
    )


def commits(db: Database) -> object:
    """Changes whenever another connection commits anything."""
    return db.value("PRAGMA data_version")
