"""Tells a file that holds a key or a token from one that only speaks of them."""

import base64
import binascii
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase, BytesIO
from pathlib import Path, PurePath
from typing import IO

import regex as re  # Before Python 3.11, `re` has no possessive quantifiers.

_NAMES = re.compile(
    r"\.envrc|\.env[-._].*|.*\.env|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[._]netrc|kaggle\.json|rclone\.conf|stored_tokens"
    r"|\.(ssh|gnupg|aws|azure|bce|oci|kube|docker|dockercfg|dockerconfigjson|huggingface|npmrc|pypirc|git-credentials"
    r"|pgpass|my\.cnf|s3cfg|boto|ossutilconfig|obsutilconfig|vault-token|htpasswd|token|(bash|zsh|python)_history)"
    r"|.*\.(keytab|tfstate(\.backup)?)|\.(databrickscfg|terraformrc|cos\.conf)",
    re.DOTALL | re.IGNORECASE,
)
_BACKUP = re.compile(r"(~|[-._](bak|backup|old|orig|save))\Z", re.IGNORECASE)
# A file that calls itself a secret, unlike tokens.txt or token_list.txt, is judged more sternly.
_TELLING_NAME = re.compile(
    r"(.*[-._])?(token|secrets?|credentials?|passw(or)?ds?|(api|access|secret)[-_]?keys?)(\.\w+)?", re.IGNORECASE
)
# The tools' own folders, whose names alone would also fit a Python package.
_PLACES = (
    "/.config/gcloud",
    "/.config/gh",
    "/huggingface/token",
    "/.cargo/credentials.toml",
    "/.gem/credentials",
    "/.modelscope/credentials",
    "/.hg/hgrc",
)
# These may show a settings file as an example. A key or a token in them still counts.
_CODE_AND_PROSE = frozenset(
    {".py", ".pyi", ".ipynb", ".md", ".rst", ".html", ".go", ".js", ".ts", ".java", ".rs", ".c", ".cc", ".cpp", ".h"}
)
# Beyond its first block, what may be data is searched only for private keys.
_BLOCK, _OVERLAP, _SNIFF = 2**18, 2**12, 2**13
# So much of an archive is unpacked, as it may hold any amount.
_MOST_UNPACKED, _MOST_MEMBERS = 2**24, 1000
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\s]*")

_PEM = re.compile(
    # Between the header and the key come line ends and fields, perhaps escaped or as strings of a program.
    rb"PRIVATE KEY(?: BLOCK)? ?-{4,5}"
    rb"(?:\\+[nr]|b(?=[\"'])|&#(?:1[03]|x[AD]);|[\s\"'\\+,#>]|[A-Z][-A-Za-z]{3,12}: [^\n\\]{0,200}+){0,400}+"
    rb"(?:[A-Za-z0-9+/]|\\/){60,}+(?!\.\.\.)"
)
_PEM_IN_BASE64 = re.compile(rb"LS0tLS1CRUdJTi[A-Za-z0-9+/]{146}")
_LENGTH = rb"(?:\x82..|\x81.|[\x00-\x80])"
_KEY_FILE = re.compile(
    b"|".join(
        (
            rb"\s*-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-{4,5}\r?\n[A-Za-z0-9+/]",
            rb"PuTTY-User-Key-File-\d",
            # DER: PKCS #8, PKCS #1 and SEC 1; encrypted PKCS #8; PKCS #12.
            rb"\x30%s\x02\x01[\x00\x01](?:\x30%s\x06|\x02[\x81\x82]|\x04[\x20\x30\x42])" % (_LENGTH, _LENGTH),
            rb"\x30%s\x30%s\x06.\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c]" % (_LENGTH, _LENGTH),
            rb"\x30%s\x02\x01\x03\x30%s\x06\x09\x2a\x86\x48" % (_LENGTH, _LENGTH),
            # A Java key store whose first entry is no certificate.
            rb"(?:\xfe\xed\xfe\xed|\xce\xce\xce\xce)\0\0\0.\0\0..\0\0\0[\x01\x03]",
            # OpenPGP's secret key packet, for RSA or DSA and for a curve; the same key as GnuPG stores it.
            rb"(?:\x94.|\x95..|\xc5..?)\x04....(?:[\x01\x11][\x04\x08\x0c\x10]\0|[\x13\x16][\x05\x08\x09][\x2a\x2b])",
            rb"(?:Created: \w+\s+)?(?:Key: )?\((?:\d\d:)?(?:protected-)?private-key\b",
        )
    ),
    re.DOTALL,
)
# Each begins with fixed text, which makes the search quick. Its group is the secret, which may be a placeholder.
_TOKENS = {
    "a Hugging Face token": rb"hf_(?<![A-Za-z0-9]hf_)([A-Za-z0-9]{34,40})\b",
    "a GitHub token": rb"g(?<![A-Za-z0-9]g)(?:h[pousr]_|ithub_pat_\w{22}_)([A-Za-z0-9]{36,})",
    "a GitLab token": rb"glpat-([-\w]{20,})",
    "a PyPI token": rb"pypi-AgE([-\w]{50,})",
    "an npm token": rb"npm_([A-Za-z0-9]{36})\b",
    "a Docker token": rb"dckr_pat_([-\w]{27,})",
    "a Slack token": rb"xox[abpr]-\d{8,}-([-\w]{20,})",
    "an API key": rb"sk-(?<![\w-]sk-)(?:(?:ant|proj)-(?=[-\w]{80})|(?=[A-Za-z0-9]{32,48}(?![-\w])))([-\w]+)",
    "a private key": rb"AGE-SECRET-KEY-1([0-9A-Z]{58})",
    "a cloud's secret key": rb"_(?:access_key|ACCESS_KEY)[\"'\]]{0,2} ?[=:] ?[\"']?([A-Za-z0-9+/]{40})(?![\w+/])",
    "a Weights & Biases key": rb"wandb\.login\((?:key ?= ?)?[\"']([0-9a-f]{40})\b",
    "a Google API key": rb"AIza(?<![\w+/-]AIza)([-\w]{35})(?![\w+/-])",
}
# Unlike a path or a model's name, it has a long stretch of letters and digits.
_RANDOM = rb"(?=[-\w+/=]{20})(?=[-\w+/]{0,40}?[A-Za-z0-9+]{16})(?=[-\w+/]{0,200}\d)(\w[-\w+/=]{19,200}+)(?![.(])"
# A bare `token` or `key` is a field of data sets too, such as nuScenes and WeNet's lists.
_SECRET_VARIABLE = re.compile(
    rb"(?:TOKEN|SECRET|_SK|(?i:password|(?:api|access|account|private|secret|app)[-_]?(?:key|secret)"
    rb"|(?:api|access|auth|hf|hub)[-_]?token))[\"'\]]{0,2} ?\Z"
)
_ASSIGNMENTS = [re.compile(sign + rb" ?([\"']?)" + _RANDOM) for sign in (b"=", b":")]
_LONGEST_VARIABLE = 24
_IN_TELLING_FILE = re.compile(rb"\A\s*(\S{8,200})\s*\Z|(?<![-\w+/])" + _RANDOM)
_VALUE = rb"[\"']?\s*[:=][ \t]*[\"']?([^\s\"',]+)"
_EXPORT, _SECRET_WORD = rb"(?m)^(?:export )?[A-Z0-9_]*", rb"(?:TOKEN|SECRET|API_KEY|PASSWORD)="
# For files of settings: the patterns that all have to be there, and where the secret is.
_SETTINGS = [
    (
        "a kubeconfig",
        (rb'clusters"?:', rb'user"?:\s*(?:\{|\n)'),
        rb"\b(?:client-key-data|token|password|client-secret)" + _VALUE,
    ),
    ("a service account's key", (b'"service_account"',), rb'"private_key"\s*:\s*"([^"]+)'),
    ("a private key", (b'"kty"',), rb'"[dk]"\s*:\s*"([-\w]{20,})'),
    ("a registry's login", (b'"auths"',), rb'"(?:auth|password|identitytoken)"\s*:\s*"([^"]+)'),
    ("a registry's login", (b"uthToken",), rb"(?:_a|npmA)uthToken" + _VALUE),
    ("a cloud's secret key", (b"aws_secret_access_key",), rb"(?m)^aws_secret_access_key" + _VALUE),
    ("an OAuth secret", (b'"client_id"',), rb'"(?:refresh_token|client_secret)"\s*:\s*"([^"]+)'),
    ("a login", (b"machine ", b"login "), rb"(?m)^machine \S+\s+login \S+\s+password (\S+)"),
    ("a login", (rb"\[pypi\]",), rb"(?m)^password" + _VALUE),
    ("a login", (b"://", b"@"), rb"(?m)^[ \t]*+(?:[-\w]++[ =@]++)?(?:git\+)?https?://[^\s/:@]+:([^\s/@]+)@\S+\r?$"),
    (
        "a Kubernetes Secret",
        (rb'kind"?: ?"?Secret\b',),
        rb"(?m)(?:^|\")(?:data|stringData)\"?:(?:[\s{\"]|#.*)++[-\w.]+\"?: +[\"']?([^\s\"']+)",
    ),
    ("a token", (b"eyJ",), rb"\A\s*eyJ[-\w]+\.eyJ[-\w]+\.([-\w]{20,})\s*\Z"),
    # A shell variable. A mere key may be a path or a name, so its value has to look random.
    ("a token", (b"_KEY=",), _EXPORT + rb"_KEY=[\"']?" + _RANDOM),
    ("a token", (_SECRET_WORD,), _EXPORT + _SECRET_WORD + rb"[\"']?((?=[-\w+/]*\d)\w[-\w+/=]{19,})[\"']?\r?$"),
]
_PLACEHOLDER = re.compile(
    rb"[$<{%].*|[-_xX*.0]+|.*(?i:example|your[-_]|redacted|x{8}).*|(?i:pass(word)?|token|null|none|changeme)", re.DOTALL
)


def has_secret_name(path: Path) -> bool:
    """For a file or a folder."""
    return bool(_NAMES.fullmatch(_BACKUP.sub("", path.name))) or path.as_posix().endswith(_PLACES)


def secret_in(file: Path) -> str | None:
    """What kind of secret the file holds."""
    with file.open("rb") as stream:
        if found := _secret_in(stream, file):
            return found
        # A damaged or locked archive is staged as it is.
        with suppress(OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
            inner = (_secret_in(BytesIO(content), name) for name, content in _packed_in(stream, file))
            return next(filter(None, inner), None)
    return None


def _packed_in(stream: IO[bytes], file: Path) -> Iterator[tuple[PurePath, bytes]]:
    stream.seek(0)
    start = stream.read(_SNIFF)
    stream.seek(0)
    if start.startswith(b"\x1f\x8b"):
        yield PurePath(file.stem), gzip.GzipFile(fileobj=stream).read(_MOST_UNPACKED)
    elif file.suffix.lower() == ".zip":  # Wheels and weights are zip files too.
        archive = zipfile.ZipFile(stream)
        for member in archive.infolist()[:_MOST_MEMBERS]:
            yield PurePath(member.filename), archive.open(member).read(_MOST_UNPACKED // _MOST_MEMBERS)
    elif len(start) < _SNIFF and _BASE64.fullmatch(start):
        yield file, _decoded(start)


def _secret_in(stream: BufferedIOBase, name: PurePath) -> str | None:
    start = stream.read(_SNIFF)
    if _KEY_FILE.match(start):
        return "a private key"
    is_wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    # Weights and pictures are not read further. A library may hold keys to test itself with.
    if b"\0" in start and not is_wide and start[257:262] != b"ustar":
        return None
    text = start + stream.read(_BLOCK)
    if is_wide:
        text = text.decode("utf-16", "replace").encode()
    is_code = name.suffix.lower() in _CODE_AND_PROSE
    if found := next(_secrets_in(text, not is_code), None):
        return found
    # A long one may be a vocabulary.
    is_telling = not is_code and len(text) < _SNIFF and _TELLING_NAME.fullmatch(name.name)
    if is_telling and _any_real([b"".join(groups) for groups in _IN_TELLING_FILE.findall(text)]):
        return "a token"
    while block := stream.read(_BLOCK):
        text = text[-_OVERLAP:] + block
        if is_code and (found := next(_secrets_in(text, False), None)):
            return found
        if _PEM.search(text):
            return "a private key"
    return None


def _secrets_in(text: bytes, may_be_settings: bool) -> Iterator[str]:
    if _PEM.search(text) or any(_PEM.search(_decoded(found)) for found in _PEM_IN_BASE64.findall(text)):
        yield "a private key"
    for kind, words, pattern in _SETTINGS if may_be_settings else ():
        if all(re.search(word, text) for word in words) and _any_real(re.findall(pattern, text)):
            yield kind
    for kind, pattern in _TOKENS.items():
        if _any_real(re.findall(pattern, text)):
            yield kind
    # The values first, as a search for the names is slow.
    for found in (found for search in _ASSIGNMENTS for found in search.finditer(text)):
        (quote, value), at = found.groups(), found.start()
        # Without quotes, code names another variable.
        is_literal = may_be_settings or quote
        if is_literal and _SECRET_VARIABLE.search(text, max(0, at - _LONGEST_VARIABLE), at) and _any_real([value]):
            yield "a token"


def _any_real(values: list[bytes]) -> bool:
    return not all(map(_PLACEHOLDER.fullmatch, values))


def _decoded(text: bytes) -> bytes:
    try:
        return base64.b64decode(text)
    except binascii.Error:
        return b""
