"""The fields that the API takes, as multipart or in the query, and its description of them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from leafwise.web.limits import Limits


class Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    model: Annotated[str, Meta(description="A name from /api/models; the first unless given.")] = ""
    lang: Annotated[Literal["", "en", "zh"], Meta(description="Of messages; the server's unless given.")] = ""


class DiagnoseFields(Fields, frozen=True):
    crop: Annotated[str, Meta(description="Answer only with this crop's classes.")] = ""
    together: Annotated[bool, Meta(description="One answer for several leaves of one plant.")] = False
    pictures: Annotated[bool, Meta(description="Add the photo and its heat map, as data URLs.")] = False


class MeasureFields(Fields, frozen=True):
    scale: Annotated[
        str, Meta(description="A scale's name, or its edges: 0=0,1=5,2=25,3.", max_length=1000)
    ] = ""
    pixels_per_mm: Annotated[float | None, Meta(description="Give sizes in millimetres too.")] = None
    leaves: Annotated[int | None, Meta(description="Make any other number of leaves an error.")] = None
    pictures: Annotated[bool, Meta(description="Add the photo and its overlay, as data URLs.")] = False


class CorrectionFields(Fields, frozen=True):
    label: Annotated[str, Meta(description="One of the model's labels, or `other`.")]


_ENDING_BYTES = 64

Kind = TypeVar("Kind", bound=Fields)


@asynccontextmanager
async def parsed(
    request: Request, kind: type[Kind], limits: Limits
) -> AsyncIterator[tuple[Kind, list[UploadFile]]]:
    too_many = HTTPException(413, f"The request has more than the limit of {limits.files} files.")
    ending = b""

    async def receive() -> Message:
        nonlocal ending
        message = await request.receive()
        ending = (ending + message.get("body", b"")[-_ENDING_BYTES:])[-_ENDING_BYTES:]
        # The parser drops an unfinished last file without a word.
        if (
            message["type"] == "http.request"
            and not message.get("more_body")
            and not ending.rstrip().endswith(b"--")
        ):
            raise HTTPException(400, "Send the photos as multipart files, and end with the closing boundary.")
        return message

    try:
        form = await Request(request.scope, receive).form(max_files=limits.files, max_fields=32)
    except HTTPException as error:
        raise (too_many if error.detail.startswith("Too many files") else error) from None
    try:
        texts = {key: value for key, value in (*request.query_params.items(), *form.items()) if value != ""}
        files = [own for own in form.getlist("files") if isinstance(own, UploadFile)]
        if not files or len(files) < len(form.getlist("files")):
            raise HTTPException(
                400, "Send the photos as multipart files with names, in fields named `files`."
            )
        try:
            fields = msgspec.convert(
                {k: v for k, v in texts.items() if k not in ("files", "token")}, kind, strict=False
            )
        except msgspec.ValidationError as error:
            raise HTTPException(400, f"{error}.") from error
        yield fields, files
    finally:
        await form.close()


def openapi_body(kind: type[Fields]) -> dict[str, Any]:
    schema = msgspec.json.schema_components([kind])[1][kind.__name__]
    schema["properties"]["files"] = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema["required"] = [*schema.get("required", ()), "files"]
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
