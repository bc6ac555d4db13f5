"""Secrets: known by their format, or by the name that they are assigned to."""

import re
from collections.abc import Iterator

from dueprocess_collector.redaction.detector import START, Detector, Found

_FORMATS = "|".join(
    [
        r"sk-[\w-]{20,}",  # OpenAI, Anthropic and others
        r"[sr]k_(?:live|test)_\w{10,}|whsec_[\w+/]{20,}",  # Stripe
        r"(?:AKIA|ASIA)[A-Z0-9]{16,}",  # AWS
        r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
        r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",
        r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
        r"(?:hf|gsk|npm|r8|shpat|dop_v1)_[A-Za-z0-9]{30,}|(?:xai|pplx)-[A-Za-z0-9]{30,}",
        r"pypi-AgE[\w-]{30,}|lsv2_\w{30,}|glsa_\w{30,}|hvs\.[\w-]{24,}|dapi[0-9a-f]{32}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
        r"eyJ[\w-]{8,}\.[\w-]{3,}\.[\w-]*",  # JSON Web Tokens
    ]
)
_FORMAT = re.compile(f"{START}(?:{_FORMATS})", re.ASCII)

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"((?:[\w\s+/=\\:,.()]++|-(?!----))*+(?=-----END)|(?:(?:\s|\\++[nr])*+[A-Za-z0-9+/=]{16,}+)*+)"
    r"(?:-----END [A-Z0-9 ]{0,50}-----)?"
)
_LINE_BREAKS = re.compile(r"\\[nr]|[\s\\]")

_IN_CONTEXT = re.compile(
    r"://[^\s/:@\"'\\]*+:(?P<url>[^\s/\"'\\]+)@"
    r"|(?i:bearer) ++(?P<bearer>[\w.~+/=-]{8,}+)"
    r"|(?i:authorization[\\\"']*+ *+[:=][ \\\"']*+(?:basic|token)) ++(?P<header>[\w.~+/=-]{8,}+)"
    r"|^Basic (?P<basic>(?=[a-z]*+[A-Z]++[a-z]*+[A-Z0-9])[A-Za-z0-9+/]{8,}+=*+)$"
    r"|--password ++[\"']?(?P<flag>[^\s\"'\\-][^\s\"'\\]*+)"
    r"|(?i:pass(?:word|phrase|code) (?:is|to):?) (?:[\"'`](?P<quoted>[^\s\"'`\\]++)[\"'`]|(?P<said>[^\s\"'`\\]++))",
    re.ASCII,
)
_CONTEXT_GATE = (
    r"://[^\s/:@]*:[^\s/]+@|Basic [A-Za-z0-9+/]{8,}=*(?:$|[\\\"])"
    r"|(?i:bearer |authorization|--password |pass(?:word|phrase|code) (?:is|to))"
)

_STRONG_NAMES = (
    r"pass(?:word|wd|phrase|code)|pwd|secret|(?:api|secret|access|private|account|signing|encryption)[ _-]?key"
    r"|(?:access|auth|refresh|session|api|bot|bearer|private)[_-]?token"
)
_WEAK_NAMES = r"token|authorization|credentials?"
"""These also name things that are no secret, so the value must look like one."""
_NAMES = f"(?i:{_STRONG_NAMES}|{_WEAK_NAMES})"

_STRONG_NAME = re.compile(f"(?:{_STRONG_NAMES})$", re.IGNORECASE)
_WEAK_NAME = re.compile(f"(?<!page)(?<!page_)(?<!next)(?<!next_)(?:{_WEAK_NAMES})$", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"(?P<name>(?i:(?:page|next)_?)?{_NAMES})(?:\\*+[\"']\]?|\*\*)?[ \t]*+"
    r"(?P<sign>:=|=>|=(?!=)|:(?:\*\*(?= ))?)[ \t]*+"
    r"(?:(?P<quote>\\*+[\"'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\++.))*+)"
    r"|(?!\[[a-z]++:)(?P<bare>[^\s\"'`\\,;&\]]++))",
    re.ASCII,
)
_NO_SECRET = re.compile(
    r"https?://.*|\$\{.*|\$\(.*|\$[A-Z_]+|\{.*|<.*>|[*•x.|>-]*|(?i:null|none|nil|true|false|undefined)"
)
_CODE = re.compile(r"[A-Za-z_][\w.]*+[(\[].*|[A-Za-z_]++(?:\.[A-Za-z_]++)++|str|string|String|[\[(].*")
_MORE_WORDS = re.compile(r",? (?:I|[a-z]++)(?![\w:=])")
_PUNCTUATION = ".,;:?)}"


def is_secret_name(name: str) -> bool:
    """Whether a field or variable of this name may hold a secret."""
    return bool(_STRONG_NAME.search(name[-40:]) or _WEAK_NAME.search(name[-40:]))


def is_secret(name: str, value: str) -> bool:
    """Whether `value`, as the whole of a field or variable called `name`, is a secret."""
    if not is_secret_name(name) or _NO_SECRET.fullmatch(value) or value.startswith(("Bearer ", "Basic ", "-----")):
        return False
    if name.lower().endswith("pwd") and value.startswith("/"):
        return False
    return bool(_STRONG_NAME.search(name[-40:])) or (len(value) >= 16 and " " not in value and _looks_random(value))


def _looks_random(value: str) -> bool:
    return any(character.isdigit() for character in value) or not (value[1:].islower() or value.isupper())


def _formatted(text: str) -> Iterator[Found]:
    for match in _FORMAT.finditer(text):
        if _looks_random(match[0]) or len(match[0].split("-")) <= 3:  # not a slug, like sk-learn-for-new-users
            yield *match.span(), match[0]


def _private_keys(text: str) -> Iterator[Found]:
    for match in _PRIVATE_KEY.finditer(text):
        if body := _LINE_BREAKS.sub("", match[1]):
            yield *match.span(), body


def _in_context(text: str) -> Iterator[Found]:
    for match in _IN_CONTEXT.finditer(text):
        place = str(match.lastgroup)
        value = match[place].rstrip(_PUNCTUATION) if place in ("bearer", "header", "said") else match[place]
        is_prose = place in ("bearer", "said") and len(value) < 24 and not _looks_random(value)
        if not (is_prose or _NO_SECRET.fullmatch(value)):
            yield match.start(place), match.start(place) + len(value), value


def _assigned(text: str) -> Iterator[Found]:
    for match in _ASSIGNMENT.finditer(text):
        if match["quote"]:
            start, value = match.start("quoted"), match["quoted"]
        else:
            start, value = match.start("bare"), match["bare"].rstrip(_PUNCTUATION)
            is_variable = value.replace("_", "").isalpha() and value.lower().endswith(match["name"].lower())
            is_prose = match["sign"].startswith(":") and value.isalpha() and _MORE_WORDS.match(text, match.end())
            if is_variable or (is_prose and not _looks_random(value)) or _CODE.fullmatch(value):
                continue
        if is_secret(match["name"], value):
            yield start, start + len(value), value


SECRETS = [
    Detector("secret", _FORMATS, _formatted),
    Detector("secret", "PRIVATE KEY", _private_keys),
    Detector("secret", _CONTEXT_GATE, _in_context),
    Detector("secret", rf"{_NAMES}(?:[\\\"'\]*]*\s*[:=]|\\*\"\s*,)", _assigned),
]
