"""The keys for an S3 server that is not Amazon's."""

from softgauge.errors import Fault


def s3_keys() -> dict[str, str]:
    """From wherever Amazon's client looks, but its metadata address: a client that is given none would ask there."""
    from botocore.session import Session  # type: ignore[import-untyped]

    sources = Session().get_component("credential_provider")
    sources.remove("iam-role")
    if (found := sources.load_credentials()) is None:
        raise Fault("There are no keys for the cluster's storage.", "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    keys = found.get_frozen_credentials()
    named = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "session_token": keys.token}
    return {name: value for name, value in named.items() if value}
