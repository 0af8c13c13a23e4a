from django.urls import path

from web.hooks.views import call, deliver

urlpatterns = [
    path("automations/<uuid:automation>/<slug:secret>", call),
    path("<slug:tenant>/<slug:connection>", deliver, name="hook"),
    # A redirect would lose the delivery.
    path("automations/<uuid:automation>/<slug:secret>/", call),
    path("<slug:tenant>/<slug:connection>/", deliver),
]
