from tools.reference import FOLDER, PAGES, logs, page

for name in PAGES:
    (FOLDER / name).write_text(page(name), "utf-8")
if logs.UNEXPLAINED in (FOLDER / "logs.md").read_text("utf-8"):
    raise SystemExit(f"A log event is new. In logs.md, replace: {logs.UNEXPLAINED}")
