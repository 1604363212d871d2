import tracemalloc
import zipfile

from gridledger.audit.bundle_files import writing


def test_a_zips_directory_is_not_held_in_memory(tmp_path):
    names = [f"blobs/{number:064x}" for number in range(2000)]
    with writing(tmp_path / "run.zip") as writer:
        tracemalloc.start()
        for name in names:
            with writer.open(name) as file:
                file.write(name.encode())
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 100 * len(names)
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert [archive.read(each).decode() for each in archive.namelist()] == names
