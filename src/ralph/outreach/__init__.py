"""The old path of the notification sender. A job that was started before an upgrade still runs it from here."""
