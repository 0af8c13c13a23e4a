from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView

from config.health import healthz
from web.metrics import MetricsView

urlpatterns: list[URLPattern | URLResolver] = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", include("web.pages.urls")),
    path("", include("web.api.urls")),
    path("answer/", include("web.pages.questions.public")),
    path("hooks/", include("web.hooks.urls")),
    path("healthz", healthz),
    path("metrics", MetricsView.as_view()),
]
