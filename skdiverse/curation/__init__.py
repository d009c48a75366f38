"""From a folder of images to a finished stimulus set."""
