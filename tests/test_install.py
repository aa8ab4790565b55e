import runpy
from pathlib import Path

uv_settings = runpy.run_path(Path(__file__).parents[1] / "packaging/install.py")["uv_settings"]

LISTING = r""":env:.index-url='https://first.example/simple?a=b'
download.index-url='https://unused.example/simple'
global.extra-index-url='\nhttps://a.example/simple\nhttps://b.example/simple'
global.find-links='/unused'
global.index-url='https://unused.example/simple'
global.timeout='60'
install.find-links='/wheels /more'
"""


def test_uv_is_told_pips_sources_in_pips_precedence():
    variables, flags = uv_settings(LISTING)
    assert variables == {
        "UV_DEFAULT_INDEX": "https://first.example/simple?a=b",
        "UV_INDEX": "https://a.example/simple https://b.example/simple",
        "UV_FIND_LINKS": "/wheels,/more",
    }
    assert "--no-index" not in flags
    assert "--no-index" in uv_settings("global.no-index='true'")[1]
    assert uv_settings("")[0] == {}
