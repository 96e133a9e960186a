"""Parsing a report's HTML and its embedded images."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree


class HtmlPage(HTMLParser):
    """The `elements` of `html` as (tag, attributes), and its `text` with single spaces."""

    def __init__(self, html):
        super().__init__()
        self.elements = []
        self._text_nodes = []
        self.feed(html)
        self.text = " ".join(" ".join(self._text_nodes).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._text_nodes.append(data)

    def get_attribute_values(self, name):
        """Return the value of the attribute `name` of every element that has it."""
        return [attributes[name] for _, attributes in self.elements if name in attributes]

    def decode_images(self, subtype):
        """Return the bytes of every embedded image whose media type is image/`subtype`."""
        prefix = f"data:image/{subtype};base64,"
        sources = self.get_attribute_values("src")
        return [b64decode(uri.removeprefix(prefix)) for uri in sources if uri.startswith(prefix)]

    @property
    def plots(self):
        """The root element of every embedded SVG image."""
        return [ElementTree.fromstring(svg) for svg in self.decode_images("svg+xml")]

    @property
    def plot_texts(self):
        """Every text node of `plots`."""
        return [text for plot in self.plots for text in plot.itertext()]


def read_report(directory):
    """Parse the report.html in `directory`."""
    return HtmlPage((directory / "report.html").read_text("utf-8"))
