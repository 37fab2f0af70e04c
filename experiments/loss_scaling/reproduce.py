"""Verify this evidence bundle, then run its study again. Only the standard library is needed.

Exit status: 0 on a match, 1 on a mismatch (which the output keeps), 2 on a refusal.
"""

import argparse
import hashlib
import json
import platform
import sys
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent


class Refusal(Exception):
    """Nothing was run."""


def read_verified(name: str, expected: str) -> bytes:
    if Path(name).name != name:
        raise Refusal(f"The manifest lists {name!r}, which is outside the bundle.")
    content = (BUNDLE / name).read_bytes()
    found = hashlib.sha256(content).hexdigest()
    if found != expected.lower():
        raise Refusal(
            f"{name} has the SHA-256 {found}, not {expected}. "
            "Check the hash that you were given, or fetch the bundle again."
        )
    return content


def verify(manifest_sha256: str) -> dict[str, bytes]:
    """The content of every file that the manifest binds."""
    manifest = json.loads(read_verified("MANIFEST.json", manifest_sha256))
    return {name: read_verified(name, digest) for name, digest in manifest["files"].items()}


def recompute(files: dict[str, bytes]) -> dict[str, Any]:
    # Running the verified bytes, not an import, leaves no room for a cached or shadowing module.
    reference: dict[str, Any] = {"__name__": __name__}
    exec(compile(files["reference.py"], "reference.py", "exec"), reference)
    computation = reference["study"]()
    return {
        "exact_result_match": reference["canonical"](computation) == files["results.json"],
        "prespecified_checks_pass": computation["pass"],
        "computation_sha256": reference["digest"](computation),
        "python": platform.python_version(),
        "computation": computation,
    }


def reproduce(files: dict[str, bytes], output: Path) -> bool:
    if output.exists():
        raise Refusal(f"{output} exists, and nothing is overwritten. Name a new file.")
    outcome = recompute(files)
    with output.open("x", encoding="utf-8") as stream:
        json.dump(outcome, stream)
    return outcome["exact_result_match"] and outcome["prespecified_checks_pass"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest-sha256", required=True, help="from a source that you trust")
    parser.add_argument("--output", help="a new JSON file for the outcome")
    parser.add_argument("--verify-only", action="store_true", help="stop after the hashes")
    args = parser.parse_args()
    if not (args.output or args.verify_only):
        parser.error("give --output FILE, or --verify-only")
    try:
        files = verify(args.manifest_sha256)
        print(f"{len(files)} files verified.")
        if args.verify_only:
            return 0
        matched = reproduce(files, Path(args.output))
    except (Refusal, OSError) as error:
        print(f"Refused: {error}", file=sys.stderr)
        return 2
    print(f"{'Exact match' if matched else 'MISMATCH'}: see {args.output}")
    return 0 if matched else 1


if __name__ == "__main__":
    sys.exit(main())
