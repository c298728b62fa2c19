"""Object detection with the single-shot detector of Liu et al. (2016), on data in COCO's form."""
