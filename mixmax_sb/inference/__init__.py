"""Running a model: the SpeechBrain interface, streams and the front end for recognisers."""
