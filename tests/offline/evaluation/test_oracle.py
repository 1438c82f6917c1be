from msgspec.structs import replace

from cruxd.offline.evaluation.cases import Case
from cruxd.offline.evaluation.oracle import deciding_articles
from tests.support.scripted_model import article, at


def test_a_storys_versions_from_before_the_evidence_decide_nothing():
    preview = article(1, "Senate to vote", "2026-03-05")
    report = replace(article(2, "Senate passes the bill", "2026-03-07"), url=preview.url)
    case = Case(
        id="bill",
        question="Will the bill pass?",
        start=at("2026-03-01"),
        deadline=at("2026-03-20"),
        resolution="Yes",
        evidence_urls=(report.url,),
        first_seen_at=report.seen_at,
    )
    assert deciding_articles([case], [preview, report]) == {"bill": [report]}
