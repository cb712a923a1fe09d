"""Readers for COCO, YOLO and Pascal VOC data sets, near-duplicate detection and train/validation splits."""
