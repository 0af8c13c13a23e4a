"""Celery on Redis: one message a step, which moves a row and writes its history in one ORM transaction.

The tuning is the number of worker processes.
"""

import multiprocessing
import os
import sys
import time
import warnings

import django
from celery import Celery
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection, models, transaction
from environ import Env

url, tuning = sys.argv[1:]
settings.configure(DATABASES={"default": Env.db_url_config(url)})
django.setup()
app = Celery(broker=os.environ["CELERY_BROKER_URL"], fixups=[])
app.conf.update(task_ignore_result=True, task_acks_late=True, task_default_queue=url.rpartition("/")[2])


class Item(models.Model):
    data = models.JSONField()
    stage = models.IntegerField(default=0, db_index=True)

    class Meta:
        app_label = "steps"


class Move(models.Model):
    item = models.ForeignKey(Item, models.CASCADE)
    stage = models.IntegerField()

    class Meta:
        app_label = "steps"


@app.task(name="step")
def step(item_id):
    with transaction.atomic():
        item = Item.objects.select_for_update().get(id=item_id)
        item.stage += 1
        item.save(update_fields=["stage"])
        Move.objects.create(item=item, stage=item.stage)
    if item.stage < 3:
        step.delay(item_id)


def work():
    warnings.simplefilter("ignore", SecurityWarning)  # About running as root.
    quiet = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
    app.Worker(pool_cls="solo", redirect_stdouts=False, loglevel="ERROR", **quiet).start()


if __name__ == "__main__":
    for _ in range(int(tuning)):
        multiprocessing.Process(target=work, daemon=True).start()
    with connection.schema_editor() as schema:
        schema.create_model(Item)
        schema.create_model(Move)
    for line in sys.stdin:
        for item in Item.objects.bulk_create(Item(data={"number": f"INV-{n:07}"}) for n in range(int(line))):
            step.delay(item.id)
        while Item.objects.filter(stage__lt=3).exists():
            time.sleep(0.1)
        print(int(line), flush=True)
