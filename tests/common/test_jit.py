import subprocess
import sys


def test_the_cache_notices_an_edit_to_a_callee(tmp_path):
    header = "from rlathlon.common.jit import kernel\n"
    (tmp_path / "caller.py").write_text(
        header + "from callee import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    for value in (1, 22):
        (tmp_path / "callee.py").write_text(header + f"@kernel\ndef inner():\n    return {value}\n")
        command = [sys.executable, "-c", "import caller; print(caller.outer())"]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == str(value)
