"""Does a brain-based model predict its target, or only a confound?"""
