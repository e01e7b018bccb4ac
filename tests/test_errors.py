import pytest

from landloom.errors import redact


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("Cannot read https://a.test/b.tif?sv=1&sig=abc: it is gone.", "Cannot read https://a.test/b.tif: it is gone."),
        ("See https://me:word@a.test/b?key=a.b.c.", "See https://a.test/b."),
        ("'s3://bucket/my file.tif?se=2030:01:01&k=x,y' failed", "'s3://bucket/my file.tif' failed"),
        ("Did you mean 'red'? Choose from: red.", "Did you mean 'red'? Choose from: red."),
    ],
)
def test_a_message_loses_its_secrets_and_nothing_else(text, safe):
    assert redact(text) == safe
