"""A database with news and cruxes in it, and an embedding model small enough to write by hand."""

import itertools
import json

import numpy as np

from cruxd.state import articles, cruxes, markets, models, windows
from cruxd.state.records.benchmark import Answer, Window
from cruxd.state.records.times import DAY, parse_time
from cruxd.state.records.world import Article, Market

START = parse_time("2026-03-01T00:00:00Z")


class NewsArchive:
    def __init__(self, db):
        self.db = db
        self.time = START
        self._serial = itertools.count()
        self._model = models.register(db, models.Identity("m", "ollama", "m"), [], None, START)

    def now(self):
        return self.time

    def publish(self, *titles, **fields):
        made = [
            Article(
                url=f"https://news.example/{next(self._serial)}",
                source="news.example",
                title=title,
                seen_at=self.time,
                **fields,
            )
            for title in titles
        ]
        return articles.add(self.db, made)

    def seal(self, question, days=30, criteria="", beside=None, board="closed"):
        """In a window of its own, or in that of the crux `beside`, by another model."""
        end, model = self.time + days * DAY, self._model
        if beside:
            window_id = cruxes.get(self.db, beside.id).window_id
            identity = models.Identity(
                f"m{len(cruxes.of_window(self.db, window_id))}", "ollama", "m"
            )
            model = models.register(self.db, identity, [], None, self.time)
        else:
            market = Market(id=str(next(self._serial)), question="Will it?")
            markets.save(self.db, [market], self.time)
            window = Window(market_id=market.id, start=self.time, end=end, question=market.question)
            window_id = windows.add(self.db, window, [], self.time).id
        crux_id = cruxes.add(self.db, window_id, model, board)
        answer = Answer(question=question, criteria=criteria, deadline=end - 1)
        cruxes.seal(self.db, crux_id, answer, self.time)
        return cruxes.get(self.db, crux_id).anonymous()


def titles(found):
    return [article.title for article in found]


def tiny_model(folder, meanings):
    """Writes a real ONNX model in which each group of words shares one dimension."""
    vocabulary = {"[PAD]": 0, "[UNK]": 1}
    table = [np.zeros(len(meanings))] * 2
    for direction, words in zip(np.eye(len(meanings)), meanings, strict=True):
        for word in words.split():
            vocabulary[word] = len(table)
            table.append(direction)
    (folder / "onnx").mkdir(parents=True)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "onnx/model.onnx").write_bytes(_lookup_graph(np.array(table, "<f4")))
    return str(folder)


def _lookup_graph(table):
    """A single Gather node. The numbers are the field numbers of onnx.proto."""
    float32, int64 = 1, 7
    node = _message((1, "table"), (1, "input_ids"), (2, "out"), (4, "Gather"))
    weights = _message(
        *((1, n) for n in table.shape), (2, float32), (8, "table"), (9, table.tobytes())
    )
    given, returned = (
        _message((1, name), (2, _message((1, _message((1, kind))))))
        for name, kind in (("input_ids", int64), ("out", float32))
    )
    graph = _message((1, node), (2, "lookup"), (5, weights), (11, given), (12, returned))
    return _message((1, 8), (7, graph), (8, _message((2, 13))))


def _message(*fields):
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def _varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)
