"""Lists as users type them."""


def split_list(text: str) -> list[str]:
    """The entries of `a,b,c`. A comma inside brackets belongs to its entry."""
    entries, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            entries.append("")
        else:
            entries[-1] += character
    return [entry.strip() for entry in entries if entry.strip()]
