from support.services import s3  # noqa: F401
