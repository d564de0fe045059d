"""Whether a value is a secret, going by its name.

A name is cut into words, and any of them can be the noun that makes it a secret. The words around
the noun and the value's form decide the doubtful cases, since ML has many innocent keys and tokens.
"""

import re
from collections.abc import Sequence


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SURE_NOUN = re.compile(r"(password|passwd|passphrase|passcode|secret|credential|jwt|webhook)s?\Z")
_LAST_NOUNS = _set("auth authorization bearer cookie cookies creds pwd")
"""These count only at the end: `basic_auth` is a secret, and `auth_backend` is none."""
_SURE_OWNERS = _set(
    "api access secret private auth oauth bearer refresh license licence encryption signing hmac"
    " subscription sas wandb comet openai anthropic kaggle github gitlab gemini mistral cohere"
    " together openrouter deepseek groq neptune clearml swanlab databricks slack stripe"
)
_OWNERS = _SURE_OWNERS | _set(
    "account client service app master session storage ssh tls ssl deploy aws s3 azure gcp google"
    " minio hf huggingface hub gh mlflow"
)
"""The keys of the less sure owners may be paths instead, as an S3 object's is."""
_PASS_OWNERS = _OWNERS | _set(
    "db database sql mysql postgres pg redis mongo smtp mail ftp proxy ldap user admin root"
)
_VARIANTS = _set(
    "prod production dev development stage staging ci local old new backup default personal team"
    " org admin read write ro rw v"
)
"""Which one of several: `TOKEN_PROD` is as secret as `TOKEN`."""
_ENDINGS = _VARIANTS | _OWNERS | _set("test user id value val str string raw plain base b")
"""Words that can follow the noun and leave it the thing named."""
_ABOUT = _set(
    "file filename path dir folder name names env var variable header field column prefix type"
    " kind method mode format algorithm alg policy provider backend store manager helper source"
    " length len size dim count timeout ttl expiry expires lifetime enabled required host port"
    " region bucket project arn issuer audience scope version channel username"
)
"""At the end, these make a name tell about a secret, and not hold one."""
# Any other `*_token` is taken for a credential: a masked word costs less than a leaked key.
_VOCABULARY = _set(
    "bos eos unk pad sep cls mask eod eot eoi boi sos start end stop begin special prefix suffix"
    " middle image img video audio vision blank delimiter placeholder per first last next max min"
    " padding unknown class instance think initializer modifier trigger target label answer oov"
    " sentinel separator newline space yes no true false mean"
)
_HASH_KEYS = _set("cache hash sort primary partition shard idempotency public pub rng run object")
_TABLE_OF_WORDS = re.compile(r"(2id|to_idx?|vocab)\Z")

ANY_NOUN = re.compile(r"pass|pw|pat|secret|cred|jwt|webhook|auth|bearer|cookie|key|token|conn")
"""Most names end here, which a config with 20,000 labels would feel."""
_WORD = re.compile(r"[Ss]3|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GLUED = re.compile(r"(.+?)(token|keys?|pass|pwd)")
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e-?\d+)?")
_SPECIAL_TOKEN = re.compile(r"<.*>|\[.*\]|-?\d{1,6}|\W+", re.DOTALL)
_RANDOM = re.compile(r"[0-9a-fA-F-]{32,}|(?=.*\d)(?=.*[A-Za-z0-9]{16})[\w+/=.~-]{20,}")
_BASE_64 = re.compile(r"(?=.*[A-Z].*[A-Z].*[A-Z])(?=.*[a-z])[A-Za-z0-9+/]{20,}={0,2}")
_CAPITALIZED = re.compile(r"[A-Z][a-z]{2,}")
_PATH = re.compile(r"[\w.~:=@ -]*[/\\][\w.~:=@ /\\()-]*|[\w.-]+\.[a-z][a-z0-9]{1,10}")


def is_secret(name: str, value: object, above: str = "") -> bool:
    """Whether ``value`` should be hidden.

    ``above`` is the name of the table that it is in: ``wandb/key`` is a secret, ``key`` is none.
    """
    if value is None or isinstance(value, bool | float) or (isinstance(value, str) and not value):
        return False
    if not ANY_NOUN.search(name.lower()):
        return False
    *tables, last = re.split(r"[/.]", name[-200:])
    if isinstance(value, int) and _TABLE_OF_WORDS.search(tables[-1] if tables else above):
        return False
    if last.lower() in ("pass", "pw") and isinstance(value, str):
        return True
    before = _words(above[-100:])
    for part, holds in (*((table, {}) for table in tables), (last, value)):
        words = _words(part)
        for index, noun in enumerate(words):
            if _makes_secret([*before, *words[:index]], noun, words[index + 1 :], holds):
                return True
        before += words
    return False


def looks_random(text: str) -> bool:
    """Whether it has the form of a generated key."""
    short = text[:300]
    in_words = sum(map(len, _CAPITALIZED.findall(short)))  # As in `MobileNetV3LargeBackbone`.
    return in_words < 0.8 * len(short) and bool(
        _RANDOM.fullmatch(short) or _BASE_64.fullmatch(short)
    )


def looks_like_path(text: str) -> bool:
    """Keys in Base64 have slashes too."""
    short = text[:300]
    is_key = _BASE_64.fullmatch(short) and looks_random(short)
    return bool(_PATH.fullmatch(short)) and "://" not in short and not is_key


def _words(name: str) -> list[str]:
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        glued = _GLUED.fullmatch(word)  # As in APIKEY.
        words += glued.groups() if glued and glued[1] in _PASS_OWNERS else [word]
    return words


def _makes_secret(before: Sequence[str], noun: str, after: Sequence[str], value: object) -> bool:
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    text = value if isinstance(value, str) else ""
    subject = next((word for word in reversed(after) if word not in _VARIANTS), "")
    if subject in _ABOUT and not looks_random(text):
        return False
    is_last = _ENDINGS.issuperset(after)
    if not is_last and (not text or _NUMBER.fullmatch(text)):
        return False  # `secret_loss_weight`, and the table `secret_encoder`.
    previous = before[-1] if before else ""
    owners = _owners(before, after)
    if _SURE_NOUN.search(noun):
        return True
    if noun in ("key", "keys"):
        if owners & _SURE_OWNERS:
            return True
        if not is_last or looks_like_path(text):
            return False
        return bool(text and owners & _OWNERS) or (
            looks_random(text) and previous not in _HASH_KEYS
        )
    if noun in ("token", "tokens"):
        if not text:
            return isinstance(value, list | tuple) and is_last and bool(owners & _SURE_OWNERS)
        if _SPECIAL_TOKEN.fullmatch(text) or text.lower() in _VOCABULARY:
            return False
        if owners & _OWNERS:
            return True
        return looks_random(text) or (noun == "token" and is_last and previous not in _VOCABULARY)
    if not is_last:
        return False
    if noun in ("pass", "pw", "pat"):
        return bool(owners & _PASS_OWNERS)
    if noun in ("string", "str", "connectionstring"):
        return noun == "connectionstring" or previous in ("connection", "conn")
    is_folder = noun == "pwd" and looks_like_path(text)
    return noun in _LAST_NOUNS and not is_folder and (noun == "pwd" or not isinstance(value, int))


def _owners(before: Sequence[str], after: Sequence[str]) -> set[str]:
    """The words that may say whose it is: `openai_prod_key`, `key_openai`, not `hf.text_key`."""
    owners = set(after[:1]) & _SURE_OWNERS
    for word in reversed(before):
        owners.add(word)
        if word not in _VARIANTS:
            break
    return owners
