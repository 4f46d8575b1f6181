"""Listings and readers of images, videos and labelled sets."""
