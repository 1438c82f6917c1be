"""How alike a model's own cruxes for one window are."""

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.likeness import likeness
from cruxd.results.output.columns import count, number, text
from cruxd.results.output.tables import Section, Table
from cruxd.scoring.means import MIN_WINDOWS

_TITLE = "Samples"
_WORTH_OF = 3
_COLUMNS = (
    *(text("model"), count("windows"), number("samples", form=".1f")),
    number("same_words", "same words", ".0%"),
    number("same_hour", "same hour", ".0%"),
    number("bits_correlation", "r, bits", ".2f"),
    number("share_correlation", "r, share", ".2f"),
    number("bits_worth", "worth, bits", ".1f"),
    number("share_worth", "worth, share", ".1f"),
)
_NOTE = (
    "same: the share of pairs with the very same question and criteria, and of those scored at "
    "the same hour or both at none. r: the correlation of two samples' audited leads over random "
    f"timing. worth: the windows of one sample that tell as much as one of {_WORTH_OF}."
)


def section(dataset: Dataset) -> Section:
    found = likeness(dataset.db, dataset.board)
    if not found:
        return Section(_TITLE, ["No model has several samples in two final windows yet."])
    rows = [
        {"model": model, "windows": each.windows, "samples": each.samples}
        | {"same_words": each.same_words, "same_hour": each.same_hour}
        | {"bits_correlation": each.bits.correlation, "bits_worth": each.bits.worth(_WORTH_OF)}
        | {"share_correlation": each.share.correlation, "share_worth": each.share.worth(_WORTH_OF)}
        for model, each in found.items()
    ]
    intro = [
        "A model's score in a window is its samples' mean, which gains little if they are alike."
    ]
    if any(each.windows < MIN_WINDOWS for each in found.values()):
        intro.append(f"A correlation from under {MIN_WINDOWS} windows is rough.")
    intro += [
        f"Every sample of {model} repeats the others word for word. Raise its temperature, and "
        "turn off any cache of replies between cruxd and the model."
        for model, each in found.items()
        if each.same_words == 1
    ]
    return Section(_TITLE, intro, [Table("samples", "Likeness of samples", _COLUMNS, rows, _NOTE)])
