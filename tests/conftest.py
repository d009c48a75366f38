from hypothesis import HealthCheck, settings

# Seeded and quick. There is no deadline, since a first call may compile.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
