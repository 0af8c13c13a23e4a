from django.apps import AppConfig

from config.celery import RUNS, SCANS, Waker
from runtime import wake


class Config(AppConfig):
    name = "config"

    def ready(self) -> None:
        any_worker = Waker(RUNS).wake
        wake.runs.connect(any_worker)
        wake.other_workers.connect(any_worker)
        wake.scans.connect(Waker(SCANS).wake)
