"""Which of a project's files no program and no prompt may see."""

import fnmatch
import re
from pathlib import Path

NAMES = (
    "*.env env.* .env* .*env *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.tfstate* *.tfvars"
    " id_rsa* id_dsa* id_ecdsa* id_ed25519* *secret* *credential* *password* *api?key* *apikey* token token.*"
    " service?account* .*token* .*key* .*pass* .*auth* .*history .*netrc .pypirc .npmrc .yarnrc* .dockercfg"
    " .my.cnf .s3cfg .boto .dev.vars"
)
SECRET_NAME = re.compile("|".join(map(fnmatch.translate, NAMES.split())), re.IGNORECASE)
# Code may be about passwords without holding one.
SECRET_MODULES = {"secrets.py", "secret.py", "credentials.py", "local_settings.py"}
SECRET_FOLDERS = {
    *"secret secrets credential credentials .secret .secrets .credentials .env .envs".split(),
    *".aws .azure .config .docker .gcloud .gnupg .kube .ssh .terraform".split(),
}
# A setting with a literal value, an address with a password, or a private key.
SECRET_TEXT = re.compile(
    rb"""(?i)(?:token|secret|passw(?:or)?d|key|auth\w{0,10})["']?[ \t]{0,9}[=:][ \t]{0,9}["']?[\w/+.-]{6}"""
    rb"|://[^/\s:@]{1,99}:[^/\s@$]{1,99}@|PRIVATE KEY"
)
LARGEST_SETTINGS_FILE = 256 << 10


def is_secret_folder(name: str) -> bool:
    return name.lower() in SECRET_FOLDERS


def is_secret(file: Path, is_hidden: bool) -> bool:
    """Tools keep their settings in hidden files, and people their keys, so those are read as well."""
    name = file.name.lower()
    is_code = name.endswith(".py") and not name.startswith(".")
    if name in SECRET_MODULES or (not is_code and SECRET_NAME.match(name)):
        return True
    if not is_hidden:
        return False
    return file.stat().st_size > LARGEST_SETTINGS_FILE or bool(SECRET_TEXT.search(file.read_bytes()))
