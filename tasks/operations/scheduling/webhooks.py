"""Sends a notice to an address: a chat service through Apprise, and any other webhook as JSON.

An address is a secret. Libraries and servers repeat it in their errors, so only numbers are passed on from those.
"""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from tasks.core.errors import ServiceError, UsageError

if TYPE_CHECKING:
    import httpx
    from apprise import NotifyBase

TIMEOUT_SECONDS = 10
CHAT_HOSTS = re.compile(
    r"hooks\.slack(-gov)?\.com|oapi\.dingtalk\.com|qyapi\.weixin\.qq\.com|open\.feishu\.cn|open\.larksuite\.com"
)
PASTED = {
    r"https://oapi\.dingtalk\.com/robot/send\?access_token=(\w+)(?:&(secret=\w+))?": r"dingtalk://\1?\2",
    r"https://open\.feishu\.cn/open-apis/bot/v2/hook/([\w-]+)/?": r"feishu://\1",
}
"""Apprise's URLs for the webhook addresses that it does not know by itself."""
MARKUP = re.compile(r"[<>@*~]|(?<=\])\(|\{(?=\{)|(?<![^\W_])_|_(?![^\W_])")
"""Mentions, tags, emphasis, links and placeholders. An underscore inside a word, as in DJI_0001, is none of them."""
FULL_WIDTH = 0xFEE0
CODE = re.compile(r"(?:\berror=|\bcode=|notification failed: )(-?\d{1,7})\b")


def _keep_only_code(record: logging.LogRecord) -> bool:
    code = CODE.search(record.getMessage())
    record.msg = f"A notice failed with code={code[1]}" if code else ""
    record.args = ()
    record.exc_info = None
    return bool(code)


logging.getLogger("apprise").addFilter(_keep_only_code)
logging.getLogger("httpx").setLevel(logging.WARNING)


def plain_text(text: str) -> str:
    """Return the text as one line in which no chat service finds a mention or markup.

    Services do not agree on how to escape, so each such character becomes its full-width twin.
    """
    line = " ".join(text.split()).replace("`", "'")
    return MARKUP.sub(lambda found: chr(ord(found[0]) + FULL_WIDTH), line)


def failure_code(log: str) -> str:
    """Return the status or error code that Apprise's log names, as a clause. Nothing else of the log is kept."""
    code = CODE.search(log)
    return f"it answered with code {code[1]}" if code else "it could not be reached, or did not accept the notice"


def chat_service(address: str) -> NotifyBase | None:
    """Return Apprise's sender for one of its own URLs, or for an address that was pasted from a chat service.

    Any other HTTP address is a generic webhook, and gives None. Raises `UsageError` for an address that cannot be used.
    """
    from apprise import Apprise, AppriseAsset

    for pattern, url in PASTED.items():
        pasted = re.fullmatch(pattern, address)
        if pasted:
            address = pasted.expand(url)
    # A redirected POST arrives as a GET without the notice, and would count as sent.
    service = Apprise.instantiate(address, asset=AppriseAsset(app_id="Linewarden", http_redirects=False))
    if service is not None and hasattr(service, "include_image"):
        service.include_image = False
    if re.match(r"https?://", address, re.IGNORECASE):
        is_teams = type(service).__name__ == "NotifyWorkflows"
        if not is_teams and not CHAT_HOSTS.fullmatch(_host(address)):
            return None
    if service is None:
        raise UsageError("--notify: Apprise cannot use this address. Check that it was copied whole.")
    return service


def _host(address: str) -> str:
    try:
        host = urlsplit(address).hostname
    except ValueError:
        host = None
    if not host:
        raise UsageError("--notify: this webhook's address names no host. Check that it was copied whole.")
    return host


def send_to_address(address: str, subject: str, body: str) -> None:
    """Send one notice. Raises `ServiceError` unless it was accepted, with a cause that never holds the address."""
    service = chat_service(address)
    if service is None:
        _post_json(address, subject, body)
    else:
        _send_to_chat(service, subject, body)


def _send_to_chat(service: NotifyBase, subject: str, body: str) -> None:
    from apprise import LogCapture

    # Our name is in each message, so that it can be the keyword that DingTalk's and Feishu's bots ask for.
    title = f"Linewarden: {plain_text(subject)}"
    with LogCapture(level=logging.WARNING, fmt="%(message)s") as log:
        if not service.notify(body=plain_text(body), title=title, body_format="text", overflow="truncate"):
            raise ServiceError(f"{service.service_name} failed: {failure_code(log.getvalue())}.")


def _post_json(address: str, subject: str, body: str) -> None:
    import httpx

    message = {"subject": subject, "body": body, "text": plain_text(f"{subject}. {body}")}
    try:
        response = httpx.post(address, json=message, timeout=TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(f"The webhook could not be reached ({type(error).__name__}).") from None
    if not response.is_success:
        raise ServiceError(f"The webhook answered with HTTP {response.status_code}.")
    refusal = _refusal_in(response)
    if refusal:
        raise ServiceError(f"The webhook answered with HTTP {response.status_code}, but refused with {refusal}.")


def _refusal_in(response: httpx.Response) -> str:
    """Self-hosted WeCom, DingTalk and Feishu refuse in the answer's body. Other servers put HTTP's status in `code`."""
    try:
        answer = response.json()
    except ValueError:
        return ""
    if not isinstance(answer, dict):
        return ""
    for key, accepted in (("errcode", range(1)), ("code", range(400))):
        code = answer.get(key)
        if isinstance(code, int) and code not in accepted:
            return f"{key} {code}"
    return "ok: false" if answer.get("ok") is False else ""
