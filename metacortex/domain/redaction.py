"""Masking well-known credentials before a text is stored or embedded.

This knows shapes, not secrets: a password told in plain prose gets through. The hook imports
it on every prompt, so a pattern is compiled only when a text calls for it.
"""

import re
from collections.abc import Callable

MASK = "[REDACTED]"


def _always(match: re.Match[str]) -> bool:
    return True


class _Rule:
    """The pattern's last matched group is the secret, or the whole match if it has none.

    It runs only on a text that holds one of the hints, in lower case.
    """

    def __init__(
        self,
        kind: str,
        hints: tuple[str, ...],
        pattern: str,
        applies: Callable[[re.Match[str]], bool] = _always,
    ) -> None:
        self.kind, self.hints, self.pattern, self.applies = kind, hints, pattern, applies


_PLACEHOLDER = r"""(?ix)
    \[redacted.*|<.*|\{.*\}|\{\{.*|%\(?\w+[%)]s?|%s|\$[{(].*|\$env:\w+|(?-i:\$[A-Z_][A-Z\d_]*)
    |\$[a-z_]+|your[-_ ][a-z_ -]+|my[-_ ][a-z_ -]*(?:key|token|password|secret)
    |[a-z_ -]*[-_ ]here|[a-z_-]*[*x.…•#_-]{3,}
    |(?:op|vault|file)://.*|projects/[^/]+/secrets/.*|arn:aws:.*
    |change[-_]?me|placeholder|example|redacted|hidden|masked|none|null|nil|undefined|true|false
    |yes|no|on|off|required|optional|unset|empty|unknown|tbd|n/a|string|str|bytes|int|bool|any
    |pass|password|secret|token|key|value|bearer|basic|secretstr|number|boolean
    |await|new|async|function|lambda"""
_REFERENCE = r"""(?x)[A-Z]++(?:_[A-Z\d]++)++|[|>][+-]?|![A-Za-z]++|https?://[^@]*+
    |(?:~|\.{1,2})?/[a-z_.][a-z\d_.-]*+/[\w./-]*+|(?:~|\.{1,2})/[\w./-]*+
    |(?:process|os|env|config|settings|self|this|args|options|secrets|var|req|request)\.[\w.]++!?
    |[A-Za-z_.]*(?:[_.](?i:password|passwd|secret|token|key)|Password|Secret|Token|Key)!?"""
_CALL_OR_LOOKUP = r"[A-Za-z_][\w.]{0,100}+[(\[](?:[^\n)\]]{0,200}+[)\]]|\r?\n)"
_VARIABLE = r"[A-Za-z]*+(?:[_.]++[A-Za-z]++)++"
_NAME_PARTS = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passwort", "passcode")
_SECRET_ENDINGS = ("secret", "token", "apikey", "secretkey", "accesskey", "privatekey")
_KEY_QUALIFIERS = frozenset(
    """api secret access private signing encryption master account auth license licence client
    app service subscription admin""".split()  # noqa: SIM905
)
_NOT_SECRET_QUALIFIERS = frozenset({"public", "page", "next", "max", "eos", "bos", "pad", "unk"})
_HASH_OR_UUID = r"(?i)[\da-f]{40}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_REST_OF_LINE = r"[ \t]*+(?:$|[\r\n#,;}])"
_MIN_RANDOM_CHARS = 16
# No placeholder or reference is longer.
_MAX_WORDY_CHARS = 120


def _secret(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]


def _is_not_placeholder(match: re.Match[str]) -> bool:
    value = _secret(match)
    placeholder = len(value) < _MAX_WORDY_CHARS and re.fullmatch(_PLACEHOLDER, value)
    return not placeholder and MASK not in value


def _looks_random(value: str) -> bool:
    mixed_case = sum(map(str.isupper, value)) > 3 and sum(map(str.islower, value)) > 3
    return len(value) >= _MIN_RANDOM_CHARS and (mixed_case or any(map(str.isdigit, value)))


def _is_random(match: re.Match[str]) -> bool:
    return _looks_random(_secret(match)) and _is_not_placeholder(match)


def _is_reference(match: re.Match[str]) -> bool:
    """Whether an unquoted value is code that says where the secret is kept."""
    value = match["bare"][:_MAX_WORDY_CHARS]
    return bool(
        re.fullmatch(_REFERENCE, value)
        or re.compile(_CALL_OR_LOOKUP).match(match.string, match.start("bare"))
        or (match["sign"] == " = " and re.fullmatch(_VARIABLE, value))
    )


def _is_assigned_secret(match: re.Match[str]) -> bool:
    name, value = match["name"], _secret(match)
    quoted = match.lastgroup != "bare"
    if not _is_not_placeholder(match) or (not quoted and _is_reference(match)):
        return False
    *qualifiers, last = [part.lower() for part in re.findall(_NAME_PARTS, name)] or [""]
    qualifier = qualifiers[-1] if qualifiers else ""
    if qualifier in _NOT_SECRET_QUALIFIERS:
        return False
    password = last.endswith(_PASSWORD_ENDINGS) or (last in ("pass", "pwd") and bool(qualifier))
    password = password or (last == "pwd" and not name.isupper())  # PWD is the shell's folder.
    if password and last == "pass" and not name.isupper() and "_" not in name:
        return False
    if not (password or last.endswith(_SECRET_ENDINGS) or qualifier in _KEY_QUALIFIERS):
        # A bare "key" is as often a cache's or a record's.
        unbroken = not re.search(r"[\s:.]|[a-z]{3}[-_/][a-z]{3}", value)
        named = last in ("key", "pwd")
        return (
            named and unbroken and _looks_random(value) and not re.fullmatch(_HASH_OR_UUID, value)
        )
    if not (password or qualifier or name.isupper()):
        # "The secret: patience", and a parser's `token = "if"`.
        return len(value) >= 8 and " " not in value and not value.isalpha()
    if quoted or "=" in match["sign"] or not value.isalpha():
        return True
    # "Password: ask the front desk" is prose; one word that ends its line is a value.
    return bool(re.compile(_REST_OF_LINE).match(match.string, match.end()))


def _token(kind: str, hints: str, pattern: str) -> _Rule:
    return _Rule(kind, tuple(hints.split()), rf"(?a)(?<![A-Za-z\d_-])(?:{pattern})", _is_random)


_KEY_LABEL = r"[A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_BREAK = r"(?:[\s>\"']|\\[rn])"
_BASE64 = r"[A-Za-z\d+/=]{24}"
_WHOLE_KEY = rf"-----BEGIN {_KEY_LABEL}(?:[^-]++|-(?!----))*+-----END {_KEY_LABEL}"
# A key that was cut off has only one of its two marks, and reaches as far as its Base64 does.
_START_OF_KEY = (
    rf"-----BEGIN {_KEY_LABEL}"
    rf"(?:{_BREAK}++(?:Proc-Type|DEK-Info|Version|Comment):[^\r\n\\]{{0,120}}+){{0,5}}+"
    rf"(?:{_BREAK}*+[A-Za-z\d+/=]{{16,}}+)++"
)
# Matches Base64 with no closing mark too, so that it is passed over once and not line by line.
_END_OF_KEY = (
    rf"(?:[A-Za-z\d+/=]{{24,}}+{_BREAK}*+)++(?:[A-Za-z\d+/=]*+{_BREAK}*+-----END {_KEY_LABEL})?"
)
_NAME = (
    r"(?<![A-Za-z\d_.-])(?P<name>[A-Za-z\d_.-]{1,80}+)"
    r"(?i:(?<=password)|(?<=passwd)|(?<=passphrase)|(?<=passwort)|(?<=passcode)|(?<=pass)"
    r"|(?<=pwd)|(?<=secret)|(?<=token)|(?<=key))"
)
_VALUE = (
    r"(?:[bru]?\"(?P<double>(?:[^\"\\\n]|\\.){1,4000}+)\"|[bru]?'(?P<single>[^'\n]{1,4000}+)'"
    r"|\\\"(?P<escaped>[^\"\\\n]{1,4000}+)\\\"|`(?P<ticked>[^`\n]{1,4000}+)`"
    r"|[\"']?(?P<bare>(?:[^\s\"'`,;&.)}，。；]|[,.)}]++(?=[^\s\"'`,;.)}])"
    r"|[;&](?!\w{1,40}=|[\s&]|$))++))"
)
_SIGN = (
    r"(?:\\?[\"'`]\]?|\*\*)?(?:: ?(?:str|string|String)\b)?"
    r"(?P<sign>[ \t]{0,40}+(?::=|=>|=(?!=)|:(?!:)|：)(?:\*\*)?[ \t]{0,40}+)"
)
_NAME_HINTS = ("pass", "pwd", "secret", "token", "key")

_RULES = (
    _Rule(
        "private_key", ("private key",), _WHOLE_KEY, lambda key: bool(re.search(_BASE64, key[0]))
    ),
    _Rule("private_key", ("private key",), _START_OF_KEY),
    _Rule("private_key", ("private key",), _END_OF_KEY, lambda key: key[0].endswith("-----")),
    _token("private_key", "age-secret-key-", r"AGE-SECRET-KEY-1[A-Z\d]{50,}"),
    _Rule("metacortex_token", ("mcx_",), r"(?a)(?<![A-Za-z\d])mcx_[\w-]{24,}"),
    _Rule("aws_key", ("akia", "asia"), r"(?a)\bA[KS]IA[A-Z\d]{16}\b"),
    _token(
        "google_key",
        "aiza ya29. gocspx- 1//0",
        r"AIza[\w-]{35,}|ya29\.(?:c\.)?[\w-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{40,}",
    ),
    _token("github_token", "gh github_pat_", r"gh[pousr]_\w{30,}|github_pat_\w{30,}"),
    _token("slack_token", "xox xapp-", r"(?:xox[abeprs]|xapp)-[\w-]{16,}"),
    _token(
        "api_key",
        "sk- k_live_ k_test_ whsec_ glpat- npm_ pypi- hf_ gsk_ xai- dop_v1_ shpat_ sg. hvs.",
        r"sk-(?=[\w-]{0,200}?[A-Za-z\d]{16})[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}"
        r"|glpat-[\w-]{20,}|pypi-AgE[\w-]{40,}|(?:npm_|hf_|gsk_|xai-|dop_v1_|shpat_)[A-Za-z\d]{30,}"
        r"|SG\.[\w-]{20,}+\.[\w-]{30,}|hvs\.[\w-]{24,}",
    ),
    _token("jwt", "eyj", r"eyJ[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]++){1,3}"),
    _Rule(
        "webhook",
        ("hooks",),
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,})",
        _is_random,
    ),
    _Rule(
        "bearer_token",
        ("authorization",),
        (
            r"(?ai)authorization[\"']?[ ]?[:=][ ]?[\"']?(?:bearer|basic|token)[ ]++"
            r"(?![a-z]{1,15}(?![\w=-]))([\w.~+/-]{7,}[\w~+/-]=*)"
        ),
        lambda match: _is_not_placeholder(match) and not re.fullmatch(_REFERENCE, match[1][:200]),
    ),
    _Rule(
        "bearer_token",
        ("bearer",),
        r"(?a)\b[Bb]earer ++([\w.~+/-]{15,}[\w~+/-]=*)",
        _is_random,
    ),
    _Rule(
        "password",
        ("://",),
        r"://[^\s:/@\[]{0,200}+:([^\s/\"]{1,400})@(?=[\w\[])",
        _is_not_placeholder,
    ),
    _Rule(
        "secret",
        ("--",),
        rf"(?<![\w-])(?P<name>--(?:password|token|api-key))(?P<sign> ){_VALUE}",
        _is_assigned_secret,
    ),
    _Rule(
        "password",
        ("curl",),
        r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,80}+:([^\s\"']++)",
        _is_not_placeholder,
    ),
    _Rule(
        "password",
        ("password>",),
        r"(?i)<password>([^<\n]++)(?=</)",
        _is_not_placeholder,
    ),
    _Rule("secret", _NAME_HINTS, _NAME + _SIGN + _VALUE, _is_assigned_secret),
)


def redact(text: str) -> tuple[str, tuple[str, ...]]:
    """The text with each credential masked, and the kinds that were found."""
    found: dict[str, None] = {}
    lowered = text.lower()
    for rule in _RULES:
        if any(hint in lowered for hint in rule.hints):
            text = _apply(rule, text, found)
    return text, tuple(found)


def _apply(rule: _Rule, text: str, found: dict[str, None]) -> str:
    pieces: list[str] = []
    copied = position = 0
    pattern = re.compile(rule.pattern)
    while match := pattern.search(text, position):
        start, end = match.span(match.lastindex or 0)
        position = match.end()
        name = match.groupdict().get("name", "").lower()
        if rule.applies(match):
            pieces += [text[copied:start], MASK]
            copied = end
            found["password" if "pass" in name or "pwd" in name else rule.kind] = None
        elif name and (match.lastgroup != "bare" or end - start < _MAX_WORDY_CHARS):
            position = start  # A harmless value may hold an assignment of its own.
    return "".join([*pieces, text[copied:]])
