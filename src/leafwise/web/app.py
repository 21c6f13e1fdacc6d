"""The routes."""

import asyncio
import io
import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from leafwise import __version__
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.images.decode import read_extent
from leafwise.language import LANGUAGES, Words, catalogue
from leafwise.parallel import core_count
from leafwise.reports.tables import write_rows
from leafwise.severity.scales import parse_scale
from leafwise.web.answers import Json, Upload, diagnosed, look_at, measuring
from leafwise.web.collect import OTHER, keep_photo
from leafwise.web.forms import CorrectionFields, DiagnoseFields, MeasureFields, openapi_body, parsed
from leafwise.web.limits import Limits
from leafwise.web.served import Served

Result = TypeVar("Result")
Cell = Annotated[str, msgspec.Meta(max_length=30_000)] | int | float | None
Table = Annotated[list[Annotated[list[Cell], msgspec.Meta(max_length=64)]], msgspec.Meta(max_length=100_000)]

_STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which on Windows may call a script plain text.
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_TABLE_KINDS = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_MOST_TABLE_BYTES = 8 * 2**20
_REFUSALS: dict[int | str, dict[str, object]] = {
    400: {"description": "A field is wrong; `detail` says how."},
    413: {"description": "Over the limit on bytes, files or pixels."},
    429: {"description": "Too many requests are waiting. Try again after `Retry-After` seconds."},
}


def make_app(
    served: dict[str, Served], collect: Path | None, lang: str, limits: Limits, workers: Executor
) -> FastAPI:
    # The usual pages of documentation load their scripts from the internet.
    app = FastAPI(title="leafwise", version=__version__, docs_url=None, redoc_url=None)
    cores, descriptions = core_count(), [entry.describe() for entry in served.values()]
    static = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _KINDS}

    def chosen(name: str) -> Served:
        if name and name not in served:
            raise HTTPException(404, f"No model is named '{name}'. There are: {listing(served, 40)}.")
        return served[name or next(iter(served))]

    async def each(work: Callable[[Upload], Result], files: Sequence[UploadFile]) -> list[Result]:
        """No more at once than there are cores, so that a large request does not keep others waiting."""
        turns, oversized = asyncio.Semaphore(cores), list[str]()

        def read_and_work(file: UploadFile) -> Result:
            content = file.file.read()
            if cause := _too_many_pixels(content, limits):
                oversized.append(cause)
            name = file.filename or "photo"
            try:
                return work(Upload(name, PhotoError(cause) if cause else content))
            except Exception as error:  # Whatever one file sets off, such as running out of memory.
                logging.getLogger("uvicorn.error").exception("A photo could not be worked on")
                return work(Upload(name, PhotoError(f"could not be worked on ({type(error).__name__})")))

        async def in_turn(file: UploadFile) -> Result:
            async with turns:
                return await asyncio.wrap_future(workers.submit(read_and_work, file))

        results = await asyncio.gather(*map(in_turn, files))
        if len(oversized) == len(files):
            raise HTTPException(413, f"The photo is {oversized[0]}.")
        return results

    @app.exception_handler(LeafwiseError)
    async def explain(_: Request, error: LeafwiseError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.post("/api/diagnose", openapi_extra=openapi_body(DiagnoseFields), responses=_REFUSALS)
    async def diagnose(request: Request) -> Response:
        """The JSON of `leafwise diagnose`: an object for each file, in order, even for a bad one."""
        async with parsed(request, DiagnoseFields, limits) as (fields, files):
            model, words = chosen(fields.model).model, Words(fields.lang or lang)
            allowed = model.classes_of(fields.crop or None)

            if not fields.together:
                answer = partial(diagnosed, model, allowed=allowed, words=words, pictures=fields.pictures)
                return _json(await each(answer, files))
            looks = await each(lambda upload: look_at(model, upload), files)
            return _json([result.to_dict() for result in model.answers(looks, allowed, words, True)])

    @app.post("/api/measure", openapi_extra=openapi_body(MeasureFields), responses=_REFUSALS)
    async def measure(request: Request) -> Response:
        """The JSON of `leafwise measure`: an object for each leaf, in order."""
        async with parsed(request, MeasureFields, limits) as (fields, files):
            answer = measuring(
                chosen(fields.model).model,
                fields.pictures,
                # Parsed here, so that it cannot name a file on this computer.
                scale=parse_scale(fields.scale) if fields.scale else None,
                pixels_per_mm=fields.pixels_per_mm,
                leaves=fields.leaves,
                lang=fields.lang or lang,
            )
            return _json([leaf for leaves in await each(answer, files) for leaf in leaves])

    @app.post("/api/corrections", openapi_extra=openapi_body(CorrectionFields), responses=_REFUSALS)
    async def correct(request: Request) -> Response:
        """Keep the photos under a label, for the next training. Only with `--collect`."""
        if collect is None:
            raise HTTPException(404, "This server keeps no photos. It was started without --collect.")
        async with parsed(request, CorrectionFields, limits) as (fields, files):
            entry = chosen(fields.model)
            if fields.label not in (OTHER, *(own.label for own in entry.model.classes)):
                raise HTTPException(
                    400, f"The model has no class '{fields.label}'. Use one of its labels, or {OTHER}."
                )

            def keep(upload: Upload) -> Json:
                try:
                    if isinstance(upload.content, PhotoError):
                        raise upload.content
                    keep_photo(
                        upload.content, fields.label, collect / entry.name if len(served) > 1 else collect
                    )
                except (LeafwiseError, OSError) as error:
                    return {
                        "path": upload.name,
                        "status": "error",
                        "message": str(error).replace(str(collect), ""),
                    }
                return {"path": upload.name, "status": "ok", "label": fields.label}

            return _json(await each(keep, files))

    @app.post("/api/table.{kind}", include_in_schema=False)
    async def table(kind: Literal["csv", "xlsx"], request: Request) -> Response:
        body, stream = bytearray(), io.BytesIO()
        async for part in request.stream():
            if len(body := body + part) > _MOST_TABLE_BYTES:
                raise HTTPException(413, "The table is over the limit of 8 MB.")
        try:
            rows = msgspec.json.decode(body, type=Table)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise HTTPException(400, f"{error}.") from error
        await asyncio.wrap_future(workers.submit(write_rows, stream, f".{kind}", rows))
        return Response(stream.getvalue(), media_type=_TABLE_KINDS[kind])

    @app.get("/api/models")
    async def models() -> Response:
        """Each model's classes, advice and card."""
        return _json(descriptions)

    @app.get("/api/health")
    async def health() -> Response:
        """That it is up, whether it keeps corrections, and its limits."""
        return _json(
            {"status": "ok", "version": __version__, "collects": bool(collect), "limits": asdict(limits)}
        )

    @app.get("/api/words", include_in_schema=False)
    async def page_words() -> Response:
        return _json({each: catalogue(each) for each in LANGUAGES})

    @app.get("/", include_in_schema=False)
    @app.get("/static/{name}", include_in_schema=False)
    async def page(request: Request) -> Response:
        if (name := request.path_params.get("name", "index.html")) not in static:
            raise HTTPException(404)
        return Response(static[name], media_type=_KINDS[Path(name).suffix])

    return app


def _too_many_pixels(content: bytes, limits: Limits) -> str | None:
    pixels, from_camera = read_extent(content)
    most = limits.camera_pixels if from_camera else limits.other_pixels
    return f"larger than the limit of {most / 10**6:g} megapixels" if pixels > most else None


def _json(value: object) -> Response:
    return Response(json.dumps(value, separators=(",", ":")), media_type="application/json")
