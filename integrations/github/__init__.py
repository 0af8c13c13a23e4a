"""GitHub and GitHub Enterprise Server."""

from integrations import rest
from integrations.base import Integration, Link, Secret
from integrations.checkouts.tools import tools_on
from integrations.events import WEBHOOK_SECRET
from integrations.github import client, events, issues, runs, tools
from integrations.github.forge import GitHubForge
from integrations.payloads import text


class GitHub(Integration):
    id = "github"
    display_name = "GitHub"
    description = "Issues, pull requests, comments and failed workflow runs."
    config = client.GitHubConfig
    secrets = (
        Secret("token", "Access token", "For tools, private repositories and polling."),
        Secret(WEBHOOK_SECRET, "Webhook secret", "The same text as in the webhook's Secret field."),
    )
    sources = (issues.GitHubIssues(),)
    tools = (tools.OpenIssue(), tools.AddLabels(), tools.Comment(), tools.ReadJobLog(), *tools_on(GitHubForge()))
    webhook = events.GitHubWebhook()
    events = (
        events.IssueOpened(client.labels),
        events.PullRequestOpened(client.labels),
        events.CommentCreated(client.labels),
        runs.WorkflowRun(),
    )

    def test(self, link: Link) -> str:
        if link.config.repository:
            return f"{text(client.read(link, client.repository_url(link, '')), 'full_name')} can be read."
        rest.secret(link, "token")
        return f"Signed in as {text(client.read(link, rest.url_of(link, 'user')), 'login')}."


integration = GitHub()
