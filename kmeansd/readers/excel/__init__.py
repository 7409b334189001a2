"""The `.xlsx` reader."""
