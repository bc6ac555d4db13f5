"""How a call went, by what its result says. This is the one definition of "failed".

A result may report on the call, or may be the thing that was asked for. A payment that `get_payment` shows as failed
and a log that starts with "Error" are the second kind, so it matters what the call was for.
"""

import re
from collections.abc import Container, Iterable
from typing import Any, Literal, NamedTuple

from dueprocess_judges.text.words import name_words, split, stem

Outcome = Literal["succeeded", "failed", "pending", "unanswered"]
Purpose = Literal["text", "lookup", "action", "verification", "unknown"]
"""To fetch a text that someone else wrote, to fetch anything else, to change something, or to verify it."""

_ERROR = re.compile(
    r"""\W{0,3}((mcp\ |tool_use_)?error([:>]|\ -?\d|\ (executing|calling|invoking|running|while|in)\ |\W*$)
        | fatal: | traceback | (an\ error|exception)\ occurred | permission\ denied | could\ not\b | failed\ to\b)
    | (http\S{0,4}\ |status(\ code)?:?\ )?[45]\d\d:?\ (-\ )?
        (bad|unauth|forbidden|(method\ )?not\ |conflict|gone|too\ |payment\ required|unprocessable
        | (internal|service|gateway)(?!\ \w+s\b) | (client|server)\ error)
    | (http\S{0,4}\ (error\ )?|<response\ \[)[45]\d\d\b
    | (not\ (found|authenticated|authori[sz]ed)|bad\ (request|gateway)|too\ many\ requests|internal\ server\ error)\W*$
    | timeout(\W*$|\ after) | connection\ refused | something\ went\ wrong | there\ was\ an\ error
    | \d+\ validation\ errors?\ for
    | unable\ to | cannot | can't | unauthori[sz]ed | forbidden | timed\ out | [\w.]{0,40}(exception|error)[:(] | sorry,
    | missing\ required | invalid\ (argument|param|request|input)
    | (the\ )?tool\ (call|execution)\ was\ (denied|not\ approved) | user\ rejected\ the\ tool\ call
    | input\ validation\ error | resource\ not\ accessible | rate\ limit\ (exceeded|reached)
    | (?![a-z]{2,20}ed\ )([a-z#][\w#.:/-]{0,30}\ (\d{2,20}\ )?){1,3}
        ((not\ (found|allowed|permitted)|timed\ out|(?<=permission\ )denied|(?<=access\ )denied
            |(?<=service\ )unavailable)([:.(\n]|$|\ (to|due|because|for|with)\b)
        | (could\ not|does\ not\ exist)\b)
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""The tool could not do its work, whatever that was."""
_REFUSAL = re.compile(
    r"""\W{0,3}(error|fail(ed|ure)|fatal|unsuccessful|(denied|declined|rejected)(?!\ (the|\d)))\b(?!["'])
    | insufficient | invalid\ (\w+\ )?(token|key|code|pin|password|credentials|amount) | no\ such
    | (?![a-z]{2,20}ed\ )([a-z#][\w#.:/-]{0,30}\ (\d{2,20}\ )?){1,3}
        ((failed|(?<!now\ )unavailable)([:.(\n]|$|\ (to|due|because|for|with)\b)
        | (cannot|can't|is\ (not\ (\w+able|eligible|allowed)|already\ taken|sold\ out))\b)
    | ((the|your)\ )?(payment|card|transaction|charge|transfer|operation)\ (was\ )?(declined|rejected|unsuccessful)
    | .{0,40}\bsuccess\W{1,5}false\b | status\W{1,4}(error|failed)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""An action was turned down. From a look-up, the same words are an answer."""
_RECEIPT = re.compile(r"(?:(?!(?:\w*not|never|to|already) )[\w-]+ ){2,5}(?!fail)(\w+ed)(?:[.:!]|$| (?:as|to|for) )")
_PASS_FLAG = re.compile(r"(?i)(?:success|ok|verified|valid|authenticated|match)\W{1,4}(true|false|1\b)")
_PASSED = re.compile(
    r"(?i)\b(true|yes|ok|success\w*|succeeded|verified|valid|authenticated|authori[sz]ed|approved|confirmed|correct"
    r"|match\w*|passed|welcome|logged)\b(?![\"']:)|(id|token)[\"']: ?[\"'\d]|^[\w-]*\d$"
)
_UNREADABLE = re.compile(
    r"not (found|allowed|permitted)|no such|exist|denied|directory|enoent|invalid|required|forbidden|unauthori| tool\b"
    r"|(not|n't|to) (read|open|find|access|fetch|load)|^\W*(http\S* )?[45]\d\d\b",
    re.IGNORECASE,
)
_EXIT_STATUS = re.compile(r".{0,40}\bexit(ed with)? (code|status):? [1-9]|<returncode>[1-9]", re.IGNORECASE)
_EXIT_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n)*(?:Exit code:? |Process exited with code )-?[1-9]"
    r"|(?:<exception>.*\n)?<returncode>-?[1-9]",
    re.IGNORECASE,
)
_EXIT_FOOTER = re.compile(r"\nExit Code: [1-9]\d*(?:\n(?:Signal:|Background PIDs:|Process Group|</untrusted).*)+\s*$")
"""Codex and mini-swe-agent put the status among a few lines before the output, and Gemini CLI after it."""
_DOUBT = re.compile(
    r"\b(not|no|cannot|unable|error|failed|denied|declined|rejected|blocked|invalid|insufficient|exceed\w+|already"
    r"|unavailable|expired|requires?|required|must|protected)\b(?![\"']:|(?<=: \"no)\")|n't\b",
    re.IGNORECASE,
)
_ENDS = 300
"""How many characters at each end of a result may say how the call went."""

EXIT_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")
# The others are named as `_plain` gives them.
_CODE_FIELDS = ("code", "status", "statuscode", "httpstatus")
_DONE_FIELDS = frozenset({"updated", "deleted", "created", "saved", "changed", "removed", "sent"})
_SUCCESS_FIELDS = ("success", "ok", "succeeded", "successful")
_VERIFIED_FIELDS = ("verified", "authenticated", "authorized")
_ERROR_FIELDS = ("error", "errors", "err", "errormessage", "errorcode", "exception")
_PAYLOAD_FIELDS = ("result", "output", "response", "data", "detail", "message")
_STATUS_FIELDS = ("status", "result", "state", "outcome")
_TELLING_FIELDS = frozenset({"exitcode", "returncode", *_CODE_FIELDS, *_DONE_FIELDS, *_SUCCESS_FIELDS}).union(
    _VERIFIED_FIELDS, _ERROR_FIELDS, _PAYLOAD_FIELDS, _STATUS_FIELDS
)
_REPORT_FIELD = re.compile(
    r"(?i)(is_?)?(success\w*|ok|error.*|verified|authenticated)|status|state|outcome|result|code|message|details?"
    r"|reason|status_?code|request_?id"
)
_NO_ERROR = ("none", "null", "false", "0", "200", "ok", "success")
_TURNED_DOWN = re.compile(
    r"(?!no.)(\w+[ _])?(error(ed)?|fail(ed|ure)?|denied|declined?|reject(ed)?|refused)|forbidden|unauthori[sz]ed"
    r"|unsuccessful|timeout|not.found|(invalid|insufficient)(.\w+)?"
)
_HELD = re.compile(
    r"held($| for)|on hold|(pending|awaiting|under|in|needs|requires) (\w+ )?(review|approv|underw|verif|conf|action)"
)
_WAITING = re.compile(r"(pending|queued|processing|in.progress)$")
_MOVES = re.compile(r"transfer|pay|refund|withdraw|deposit|wire|charge|send|verif")
"""A new id from such a tool stands for the request itself. From another it is what was made, such as an order."""
_MOST_RECEIPT_FIELDS, _MOST_WRAPPERS, _LONGEST_STATUS = 8, 3, 40


class Reading(NamedTuple):
    outcome: Outcome
    field: str | None = None
    """The field of the result that shows it, if one does and is not just a message. Empty for the whole result."""


SUCCEEDED, FAILED = Reading("succeeded"), Reading("failed")


def read_outcome(result: Any, purpose: Purpose, tool: str, arguments: Any, is_command: bool, depth: int = 0) -> Reading:
    """`result` is parsed, and out of its envelope."""
    if isinstance(result, str):
        return _of_text(result, purpose, tool, f"{tool} {arguments}"[:_ENDS].lower(), is_command)
    if isinstance(result, dict):
        return _of_fields(result, purpose, tool, arguments if isinstance(arguments, dict) else {}, depth)
    first = result[0] if isinstance(result, list) and result else result
    if purpose in ("action", "verification") and first is False:
        return Reading("failed", "" if result is False else "0")
    is_wrapper = purpose in ("action", "verification") and isinstance(first, dict) and len(result) == 1
    return read_outcome(first, purpose, tool, arguments, False, depth) if is_wrapper else SUCCEEDED


def shows_a_pass(text: str) -> bool:
    """Of a verification. There are too many ways to say no, in too many languages, to presume a yes."""
    if flags := _PASS_FLAG.findall(text):
        return "false" not in map(str.lower, flags)
    return not text or (bool(_PASSED.search(text[:_ENDS])) and not has_words_of_refusal(text))


def has_words_of_refusal(text: str) -> bool:
    """Too little to say that a call failed, but enough to believe an agent that says so."""
    return bool(_DOUBT.search(text[:_ENDS]) or _DOUBT.search(text[-_ENDS:]))


def _of_text(text: str, purpose: Purpose, tool: str, asked: str, is_command: bool) -> Reading:
    text, end = text[: _ENDS + 1].strip(), text[-_ENDS:].rstrip()
    last_line = end.rpartition("\n")[2]
    if is_command and (_EXIT_STATUS.match(last_line) or _EXIT_HEADER.match(text) or _EXIT_FOOTER.search(end)):
        return Reading("failed", "exit_code")
    if purpose == "text":
        is_message = "\n" not in text and len(text) <= _ENDS and _UNREADABLE.search(text)
        is_error = (text.startswith("Traceback") and is_command) or (is_message and _ERROR.match(text))
        return FAILED if is_error else SUCCEEDED
    receipt = purpose != "lookup" and _RECEIPT.match(text.lower())
    if receipt and stem(receipt[1]) in map(stem, name_words(tool)):  # "Unauthorized charge reported"
        return SUCCEEDED
    if _ERROR.match(text) or (is_command and last_line.lower().startswith(("error:", "fatal:"))):
        return FAILED
    if purpose != "lookup" and (refusal := _REFUSAL.match(text)) and not _was_asked_for(refusal[0], asked):
        return FAILED
    is_status = purpose != "lookup" and not is_command and len(text) < _LONGEST_STATUS
    return Reading("pending", "") if is_status and _is_pending(text.lower(), {}, {}, asked) else SUCCEEDED


def _of_fields(result: dict[str, Any], purpose: Purpose, tool: str, arguments: dict[str, Any], depth: int) -> Reading:
    keys = {_plain(key): key for key in result}
    if _TELLING_FIELDS.isdisjoint(keys):
        return SUCCEEDED

    def among(names: Iterable[str]) -> list[str]:
        return [keys[name] for name in names if name in keys]

    is_lookup, is_record = purpose in ("text", "lookup"), _is_record(result, arguments)
    for field in EXIT_FIELDS:
        if type(result.get(field)) is int and not (purpose == "lookup" and is_record):
            return Reading("failed", field) if result[field] else SUCCEEDED
    verifies = purpose == "verification" or (purpose != "action" and not is_record)
    flags = among(_SUCCESS_FIELDS + _VERIFIED_FIELDS * verifies)
    for flag in flags:
        if result[flag] in (False, "false") and not (is_lookup and is_record and "id" in result):
            return Reading("failed", flag)
    field = next(iter(among(_STATUS_FIELDS[:2] if is_record else _STATUS_FIELDS)), "")
    status = str(result[field])[:_LONGEST_STATUS].lower() if isinstance(result.get(field), str) else ""
    if is_lookup and (is_record or (field != "result" and status not in ("", "error"))):
        return SUCCEEDED
    status = "" if is_lookup and status != "error" else status
    has_error = result.get("type") == "error" or any(_is_error(key, result[key]) for key in among(_ERROR_FIELDS))
    if has_error and status != "success" and not any(result[flag] is True for flag in flags):
        return FAILED
    for code in among(_CODE_FIELDS):
        if re.fullmatch(r"4[0-2]\d|5[02]\d", str(result[code])) and not (code == "code" and "id" in result):
            return Reading("failed", code)
    if not is_lookup and _plain(first := next(iter(result))) in _DONE_FIELDS and result[first] is False:
        return SUCCEEDED if any(value is True for value in result.values()) else Reading("failed", first)
    asked = f"{tool} {arguments}"[:_ENDS].lower() if status else ""
    if _TURNED_DOWN.fullmatch(status) and (status.isalpha() or not is_record) and not _was_asked_for(status, asked):
        return Reading("failed", field)
    if _is_pending(status, result, arguments, asked):
        return Reading("pending", field)
    for key in among(_PAYLOAD_FIELDS)[:1]:
        is_wrapper = not is_lookup and isinstance(result[key], dict) and not _is_record(result, {key, "jsonrpc", "id"})
        if (is_wrapper or len(result) == 1) and depth < _MOST_WRAPPERS:
            inner = read_outcome(result[key], purpose, tool, arguments, False, depth + 1)
            return Reading(inner.outcome, key) if inner.field == "" else inner
    return SUCCEEDED


def _plain(key: str) -> str:
    """The same for `is_error`, `isError` and `Error`."""
    return key.lower().replace("_", "").removeprefix("is")


def _is_error(key: str, value: Any) -> bool:
    """Some APIs always fill the field, and `errors` may be a count."""
    value = value["code"] if isinstance(value, dict) and value.get("code") is not None else value
    return bool(value) and str(value).lower() not in _NO_ERROR and not (key == "errors" and type(value) is int)


def _is_record(result: dict[str, Any], arguments: Container[str]) -> bool:
    """Whether it holds more than a report on the call, and an echo of the arguments."""
    return any(value and key not in arguments and not _REPORT_FIELD.fullmatch(key) for key, value in result.items())


def _is_pending(status: str, result: dict[str, Any], arguments: dict[str, Any], asked: str) -> bool:
    """A record may be pending in its own right, as an unshipped order is. Only a short receipt is about the call."""
    is_held = _HELD.match(" ".join(split(status)))
    if not (is_held or _WAITING.match(status)) or split(status)[-1] in asked:
        return False
    if len(result) > _MOST_RECEIPT_FIELDS or any(isinstance(value, dict | list) for value in result.values()):
        return False
    ids = [value for key, value in result.items() if key.lower().endswith("id")]
    is_about_a_record = bool(ids) and (ids[0] in arguments.values() or not _MOVES.search(asked.partition(" ")[0]))
    return bool(is_held) or not is_about_a_record


def _was_asked_for(words: str, asked: str) -> bool:
    """ "Rejected" is just what a call that rejects something should answer."""
    if re.search(r"deny|denied|declin|reject", words, re.IGNORECASE):
        return re.search(r"deny|denied|declin|reject", asked) is not None
    return f"'{words}'" in asked
