"""Every key and token here is made when the test runs."""

import base64
import gzip
import io
import json
import os
import random
import string
import subprocess
import tarfile
import uuid
import zipfile

import pytest
import trustme
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from paddlecrew.client.code.selection import code_files
from tests.staging.harness import fill

PEM, DER = formats.Encoding.PEM, formats.Encoding.DER
PKCS8, OLD, SSH = (
    formats.PrivateFormat.PKCS8,
    formats.PrivateFormat.TraditionalOpenSSL,
    formats.PrivateFormat.OpenSSH,
)
OPEN, LOCKED = formats.NoEncryption(), formats.BestAvailableEncryption(b"word")
RSA, CURVE, SHORT = (
    rsa.generate_private_key(65537, 2048),
    ec.generate_private_key(ec.SECP256R1()),
    ed25519.Ed25519PrivateKey.generate(),
)
KEY, CERTIFICATE = RSA.private_bytes(PEM, PKCS8, OPEN).decode(), trustme.CA().cert_pem.bytes()
HEADER, *_, FOOTER = KEY.splitlines()


def letters(count):
    return "".join(random.choices(string.ascii_letters, k=count - 1)) + "7"


def archive(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as opened:
        (member := tarfile.TarInfo("key")).size = len(content)
        opened.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as opened:
        opened.writestr("key", content)
    return packed.getvalue()


def staged(folder, files):
    encoded = {name: text if isinstance(text, bytes) else text.encode() for name, text in files.items()}
    return set(code_files(fill(folder, encoded | {"train.py": b""}))) - {"train.py"}


def test_a_private_key_is_left_out_in_any_form_and_under_any_name(tmp_path):
    forms = [(key, form) for key in (RSA, CURVE) for form in (PKCS8, OLD)] + [(SHORT, PKCS8)]
    keys = [key.private_bytes(encoding, form, OPEN) for key, form in forms for encoding in (PEM, DER)]
    keys += [RSA.private_bytes(PEM, OLD, LOCKED), CURVE.private_bytes(DER, PKCS8, LOCKED)]
    keys += [SHORT.private_bytes(PEM, SSH, OPEN), pkcs12.serialize_key_and_certificates(b"", CURVE, None, None, LOCKED)]
    keys += [CERTIFICATE + key for key in keys if key.startswith(b"-----")]
    armour = KEY.replace("PRIVATE KEY", "PGP PRIVATE KEY BLOCK").replace("-\n", "-\nComment: mine\n\n", 1)
    files = {f"{number}.bin": key for number, key in enumerate(keys)} | {
        "pgp.txt": f"My key:\n{armour}",
        "windows.txt": KEY.replace("\n", "\r\n").encode("utf-16"),
        "account.json": json.dumps({"type": "service_account", "private_key": KEY}),
        "notebook.ipynb": json.dumps({"cells": [{"source": [f"key = {KEY!r}"]}]}, indent=1),
        "values.yaml": yaml.dump({"tls": KEY}, default_style="|"),
        "joined.py": "KEY = (\n" + "".join(f"    b{line!r}\n" for line in KEY.splitlines(keepends=True)) + ")",
        "encoded.yaml": b"tls.key: " + base64.b64encode(KEY.encode()),
        "late.txt": "words\n" * 200_000 + KEY,
        "backup.tar": archive(KEY.encode()),
        "backup.tgz": gzip.compress(archive(KEY.encode())),
        "backup.ZIP": zipped(KEY),
        "account.b64": base64.encodebytes(json.dumps({"private_key": KEY}).encode()),
        "putty": "PuTTY-User-Key-File-3: ssh-rsa\n",
        "jwk": json.dumps({"kty": "EC", "d": letters(43)}),
    }
    assert not staged(tmp_path, files)


def test_tokens_and_logins_are_left_out_by_their_content(tmp_path):
    config = {"clusters": [], "users": [{"name": "u", "user": {"token": letters(20)}}]}
    files = {
        "prod.yaml": yaml.dump(config),
        "cluster.bak": json.dumps(config),
        "hub": f"hf_{letters(34)}\n",
        "push.py": f"login(token='ghp_{letters(36)}')",
        "run.sh": f"export WANDB_API_KEY={os.urandom(20).hex()}\n",
        "variables": f"LR=0.1\nSTORE_SECRET={letters(24)}\n",
        "session": f"HUB_TOKEN={uuid.uuid4()}7\n",
        "registry.json": json.dumps({"auths": {"registry": {"auth": letters(24)}}}),
        "packages": f"//registry/:_authToken={letters(24)}",
        "cloud": f"[default]\naws_secret_access_key = {letters(40)}\n",
        "user.json": json.dumps({"client_id": "1", "refresh_token": letters(40)}),
        "logins": f"machine hub\n  login me\n  password {letters(9)}\n",
        "remotes": f"https://me:{letters(9)}@git\n",
        "pip.conf": f"[global]\nindex-url = https://me:{letters(9)}@index/simple\n",
        "secret.yaml": yaml.dump({"kind": "Secret", "stringData": {"word": letters(9)}}),
        "saved.json": json.dumps({"kind": "Secret", "data": {"word": letters(12)}}),
        "requirements.txt": f"tool @ git+https://me:{letters(9)}@git/tool\n",
        "studio.py": f"os.environ['AISTUDIO_ACCESS_TOKEN'] = '{os.urandom(20).hex()}7'",
        "train.yaml": f"wandb:\n  api_key: {letters(40)}\n",
        "store.sh": f"  export OSS_ACCESS_KEY_SECRET={letters(30)}  # mine\n",
        "plots.ipynb": json.dumps({"picture": "A" * 400_000, "source": f"login('hf_{letters(34)}')"}),
        "password.txt": letters(9),
        "accessKeys.csv": f"Access key ID,Secret access key\n1,{letters(40)}\n",
    }
    assert not staged(tmp_path, files)


def test_the_files_of_tools_that_keep_logins_are_left_out_by_name(tmp_path):
    names = ["id_rsa", "a/.docker/config.json", ".npmrc", ".pgpass", ".cache/huggingface/token", ".config/gcloud/a.db"]
    names += ["ID_ED25519", ".env~", ".netrc.bak"]
    assert not staged(tmp_path, dict.fromkeys(names, b"\0"))


def test_what_is_public_or_only_speaks_of_secrets_is_staged(tmp_path):
    files = {
        "ca.pem": CERTIFICATE,
        "ca.der": x509.load_pem_x509_certificate(CERTIFICATE).public_bytes(DER),
        "public.key": RSA.public_key().public_bytes(DER, formats.PublicFormat.SubjectPublicKeyInfo),
        "id_rsa.pub": RSA.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH),
        "ca.yaml": b"ca.crt: " + base64.b64encode(CERTIFICATE),
        "parse.py": f'BEGIN = "{HEADER}"\nEND = "{FOOTER}"\nCA = """{CERTIFICATE.decode()}"""',
        "README.md": f"```\n{KEY[:92]}...\n{FOOTER}\n```\nexport HF_TOKEN=hf_{'x' * 34}\n",
        "train.yaml": "token: 1\nclusters: 8",
        "run.sh": "export HF_TOKEN=$1\nPAD_TOKEN=<pad>\nSSH_KEY=/home/me/keys/deploy_2027_key\n",
        "requirements.txt": "--index-url https://me:${WORD}@index/simple\nnumpy\n",
        "secret.yaml": "kind: Secret\ndata:\n  word: {{ .Values.word }}",
        "huggingface/token.py": "def hf_hub_download(): ...",
        "cache.sh": "CACHE_KEY=resnet50_imagenet_2024_v2\nS3_KEY=datasets/imagenet2012/train\n",
        "groups.yaml": "num_clusters: 8\nnum_users: 100\ntoken: word\n",
        "store.yaml": "kind: SecretStore\n---\ndata:\n  lr: fast\n",
        "nuscenes.json": json.dumps([{"token": letters(32), "sample_token": letters(32), "key": letters(32)}]),
        "id_to_token.txt": "word\n" * 2000 + letters(32),
        "hub.py": "API_TOKEN = read_token_from_environment2()\npassword = pkcs12EncryptionPassword",
        "rows.gz": gzip.compress(b"rows"),
        "torn.gz": gzip.compress(b"rows")[:-9],
        "torn.zip": zipped("rows")[:-9],
        "weights": random.Random(0).randbytes(10_000),
    }
    assert staged(tmp_path, files) == set(files)


@pytest.mark.parametrize("gitignore", [True, False], ids=["submit", "paddlecloud submit"])
def test_a_secret_is_named_with_the_remedy_even_if_git_tracks_it_or_a_link_leads_to_it(tmp_path, caplog, gitignore):
    fill(tmp_path, {"deploy": KEY.encode(), ".npmrc": b"", "train.py": b""}).joinpath("link").symlink_to("deploy")
    subprocess.run("git init -q && git add -f .", shell=True, cwd=tmp_path, check=True)
    assert code_files(tmp_path, gitignore) == ["train.py"]
    assert "left out .npmrc, deploy (a private key), as" in caplog.text and "spec.envFrom" in caplog.text
