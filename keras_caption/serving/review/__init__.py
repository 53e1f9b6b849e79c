"""The review of a folder's captions: what is stored, and every change to it. No HTTP."""
