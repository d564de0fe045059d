"""Tells Slack, Discord or any JSON endpoint when a run fails, dies, stalls or alerts."""

from hub_webhook.tracker import WebhookTracker

__all__ = ["WebhookTracker"]
