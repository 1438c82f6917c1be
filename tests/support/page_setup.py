"""A website on loopback, a reader that may reach it, and PDFs to put on it."""

import io
import zlib
from contextlib import asynccontextmanager

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from cruxd.sandbox.server import serve
from cruxd.sandbox.website import Website
from cruxd.streams.news.page_settings import PageSettings
from cruxd.streams.news.pages import PageReader
from tests.support.news_setup import NOW

LOOPBACK = {"private_hosts": ("127.0.0.1", "localhost"), "spacing_seconds": 0}


def page_reader(now=lambda: NOW, **settings):
    return PageReader(now, PageSettings(**LOOPBACK | settings))


@asynccontextmanager
async def open_site():
    site = Website()
    site.time = NOW
    async with serve(site) as site.url:
        yield site


def pdf(sheets):
    return pdf_of_streams(zlib.compress(f"BT /F 9 Tf ({text}) Tj ET".encode()) for text in sheets)


def pdf_of_streams(compressed):
    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): each for key, each in values.items()})

    writer, file = PdfWriter(), io.BytesIO()
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for content in compressed:
        stream = StreamObject()
        stream.set_data(content)
        stream.update(entries(Filter=NameObject("/FlateDecode")))
        resources = entries(Font=entries(F=font))
        sheet = writer.add_blank_page(600, 800)
        sheet.update(entries(Resources=resources, Contents=writer._add_object(stream)))
    writer.write(file)
    return file.getvalue()
