"""Scores of enhanced speech, and word error rates behind the front end."""
