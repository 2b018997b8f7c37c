"""Diagnose incorrect answers. `causes.Diagnosis` runs the detectors in priority order."""
