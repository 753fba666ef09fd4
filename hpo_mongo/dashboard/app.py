"""The pages of the live dashboard. Each only reads."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file, url_for
from werkzeug.exceptions import HTTPException

from hpo_mongo.analysis import records
from hpo_mongo.analysis.source import Source
from hpo_mongo.analysis.status import Pool, status_of
from hpo_mongo.dashboard import access, panels
from hpo_mongo.dashboard.state import State, revision
from hpo_mongo.exceptions import DatabaseError, HpoError, NotFound
from hpo_mongo.storage.reader import Page, Reader

logger = logging.getLogger(__name__)

PAGE_SIZE = 50
_FAILURES = (
    (NotFound, 404, "Not found"),
    (DatabaseError, 503, "The database does not answer"),
    (OSError, 503, "The file cannot be read"),
    (HpoError, 400, "This cannot be shown"),
)


def create_app(
    origin: Reader | Path, *, exp_key: str | None = None, host: str = "127.0.0.1", token: str | None = None
) -> Flask:
    """`host` is the address that the app will listen on. Any but loopback needs a `token`."""
    app, pages = Flask(__name__), _Pages(State(origin, exp_key), origin.name)
    access.guard(app, host, token)
    app.add_url_rule("/", view_func=pages.home)
    for page in (pages.experiment, pages.trials, pages.trial, pages.workers, pages.figures):
        app.add_url_rule(f"/{page.__name__}", view_func=page)
    app.add_url_rule("/plotly.js", "plotly", lambda: send_file(panels.plotly_script(), max_age=3600))
    app.register_error_handler(Exception, pages.failure)
    return app


class _Pages:
    def __init__(self, state: State, name: str) -> None:
        self._state, self._templates = state, panels.templates()
        self._templates.globals |= {"url_for": url_for, "source": name}

    def _render(self, name: str, **values: Any) -> str:
        return self._templates.get_template(f"{name}.html").render(page=name, **values)

    def _source(self) -> Source:
        return self._state.source(request.args.get("key"))

    def home(self) -> str:
        reader = self._state.reader()
        return self._render("home", **status_of(reader, self._state.only(reader)))

    def workers(self) -> str:
        reader = self._state.reader()
        only = self._state.only(reader)
        return self._render("workers", workers=Pool(reader).workers([only.exp_key] if only else None))

    def experiment(self) -> str:
        source = self._source()
        summary = panels.summary(source)
        return self._render("experiment", key=str(source.exp_key), revision=revision(source.tally), **summary)

    def figures(self) -> Response:
        names, pair = request.args.getlist("name") or list(panels.PANELS), request.args.getlist("axis")
        if not panels.PANELS.keys() >= set(names) or len(pair) not in (0, 2):
            abort(400, f"Name any of the figures {', '.join(panels.PANELS)}, and two axes or none.")
        found = self._state.figures(self._source(), names, pair)
        return Response(json.dumps(found, separators=(",", ":")), mimetype="application/json")

    def trials(self) -> str:
        source, sort, kind = self._source(), request.args.get("sort", "-tid"), request.args.get("state", "")
        where, column = records.selection_of([kind] if kind else []), sort.removeprefix("-")
        total = source.count(where)
        last = max(1, -(-total // PAGE_SIZE))
        number = min(max(request.args.get("page", 1, int), 1), last)
        # Tids rise along the queue, whose order has an index.
        path = () if column == "tid" else records.path_of(source, column)
        page = Page(where, path, sort != column, (number - 1) * PAGE_SIZE, PAGE_SIZE)
        rows = list(records.list_trials(source, page))
        labels = records.labels_of(source, rows)[: panels.MAX_LABELS]
        view = {"sort": sort, "kind": kind, "kinds": records.KINDS, "number": number, "last": last, "total": total}
        return self._render("trials", key=str(source.exp_key), trials=rows, labels=labels, **view)

    def trial(self) -> str:
        source = self._source()
        found = records.find_trial(source, request.args.get("tid", ""))
        return self._render("trial", key=str(source.exp_key), trials=found, curve=panels.curve_of(found[0]))

    def failure(self, error: Exception) -> tuple[str, int, list[tuple[str, str]]]:
        headers = []
        if isinstance(error, HTTPException):
            code, title, message = error.code or 500, error.name, error.description
            headers = [pair for pair in error.get_headers() if pair[0] == "Allow"]
        elif known := next((entry for entry in _FAILURES if isinstance(error, entry[0])), None):
            code, title, message = known[1], known[2], str(error)
        else:
            logger.error("%r failed.", request.path, exc_info=error)
            code, title, message = 500, "Something went wrong", "The terminal that runs the dashboard has the details."
        # A visitor who is refused learns nothing, not even where the trials are.
        hidden = {"source": ""} if code in (401, 403) else {}
        return self._render("error", title=title, message=message, code=code, **hidden), code, headers
