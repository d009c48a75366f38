import pytest

from skdiverse.curation.stimulus_set.study import parse_study, read_study, unused_preset_sets

FOUR_LINES = 'pool = "pool"\nparticipants = 3\nn_shared = 100\nn_unique = 200\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    return read_study(tmp_path / "study.toml")


def test_the_preset_has_the_published_numbers(tmp_path):
    text = 'preset = "laion-fmri"\npool = "p"\nanchors."THINGS+".pool = "t"\nanchors.nsd.pool = "n"'
    study = read(tmp_path, text)
    assert (study.sample_size, study.n_components, study.min_distance) == (10_000_000, 323, 0.1)
    assert (study.n_shared, study.n_prototypes, study.n_unique) == (1121, 5499, 4246)
    assert (study.n_neighbors, study.n_candidates, study.duplicate_distance) == (200, 25, 0.01)
    assert (study.top_up, study.max_flagged, study.image_size) == ([1200, 500], 10, 1000)
    assert [(one.n, one.repetitions) for one in study.outside] == [(240, 12), (240, 4)]
    assert unused_preset_sets(study) == [
        *("extra_shared.ood", "extra_unique.things", "extra_unique.things_plus")
    ]


def test_four_lines_scale_the_rest(tmp_path):
    study = read(tmp_path, FOUR_LINES)
    assert study.pool == str(tmp_path / "pool")
    assert (study.n_prototypes, study.n_candidates, study.n_neighbors) == (307, 15, 120)
    assert (study.top_up, study.min_distance, study.avoid_distance) == ([57, 24], 0, 0.01)


def test_settings_survive_a_round_trip(tmp_path):
    study = read(tmp_path, f'{FOUR_LINES}avoid = "a"\n[anchors.x]\npool = "x"\nrows = [4, 0]')
    assert parse_study(study.as_settings()) == study


def test_a_file_as_people_type_it(tmp_path):
    typed = FOUR_LINES.replace("n_shared", "N-Shared").replace("\n", "\r\n\r\n")
    assert read(tmp_path, typed, "utf-8-sig") == read(tmp_path, FOUR_LINES)
    hosts = read(tmp_path, f'{FOUR_LINES}free_hosts = ["https://www.Pixabay.com/"]').free_hosts
    assert hosts == ["pixabay.com"]
    with pytest.raises(ValueError, match="not UTF-8"):
        read(tmp_path, FOUR_LINES, "utf-16")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("sead = 1", "no setting 'sead'. Did you mean seed"),
        ("N_unique = 1", "n_unique is set twice"),
        ("seed = 1.5", "seed must be an integer"),
        ("seed = 1,000", "line 5"),
        ('preset = "nsd"', "preset must be 'laion-fmri'"),
        (r'exclude = "C:\tables\new.csv"', "reads a backslash as an escape"),
        ("n_candidates = 2", "between participants"),
        ('export_images = "no"', "true or false"),
        ('free_hosts = "a.com, b.com"', "host names"),
        ('[anchors.x]\npool = "x"\nn = 1\nseed = 3', "Move it above the first"),
        ('[anchors.x]\npool = "x"', "either n or rows"),
        ('[anchors]\npool = "x"', "needs a name"),
        ('[anchors."../x"]\npool = "x"\nn = 1', "goes into file names"),
        ('anchors.x = {pool = "a", n = 1}\nextra_shared.x = {pool = "b", n = 1}', "pools differ"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, lines, message):
    with pytest.raises(ValueError, match=f"study.toml: .*{message}"):
        read(tmp_path, FOUR_LINES + lines)


def test_missing_counts_are_named():
    with pytest.raises(ValueError, match="needs n_shared and n_unique"):
        parse_study({"pool": "pool", "participants": 2})
