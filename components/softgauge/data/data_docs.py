"""Makes GX's Data Docs safe to open in a plant: as built, they fetch scripts, styles and a logo from other hosts."""

import re
from pathlib import Path

from softgauge.storage.files import written_whole

_FETCHING = re.compile(
    r"<script\b.*?</script>|<(?:link|img)\b[^>]*>|url\([^)]*\)|@import[^;]*;|@font-face\s*\{[^}]*\}",
    re.DOTALL | re.IGNORECASE,
)
# The policy is the guarantee, also against markup in a plant's values. The style stands in for what was removed.
_HEAD = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; form-action 'none'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 1rem auto; padding: 0 1rem; }
nav, footer, .modal, .col-lg-2, #ge-cta-footer,
button, [data-toggle="collapse"] { display: none !important; }
table { border-collapse: collapse; margin: .5rem 0; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #dde2e8; }
.badge { background: #eef1f5; padding: 0 .3em; } h5 { font-size: 1.1rem; margin: 1.2rem 0 0; }
h6 { font-size: 1rem; margin: 1rem 0 0; } a { color: inherit; text-decoration: none; pointer-events: none; }
.fa-check-circle::before { content: "✓"; color: #1b7f3b; }
.fa-times::before, .fa-exclamation-triangle::before { content: "✗"; color: #b3261e; font-weight: 600; }
</style>"""


def publish(built: Path, page: Path) -> None:
    with written_whole(page) as draft:
        draft.write_text(
            _FETCHING.sub("", built.read_text(encoding="utf-8")).replace("<head>", _HEAD, 1), encoding="utf-8"
        )
