"""File names in a survey's output directory.

    report.html, summary.json, animals.csv, animals.geojson
    tracks/<key>.csv
    videos/<key>.mp4
    .survey/                      state from which the survey resumes
        plan.json                 manifest: the settings and the recordings
        written                   SHA-256 of each output file; also the lock file
        <key>-<checksum>/         work directory of one recording
            findings.json         its result
            boxes.jsonl           detection cache, until the recording is complete
            tracks.csv, video.mp4 until they are moved to tracks/ and videos/

Existing surveys use these names, so they must not change.
"""

REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
ANIMAL_TABLE_FILE = "animals.csv"
GEOJSON_FILE = "animals.geojson"
TRACKS_DIRECTORY = "tracks"
VIDEOS_DIRECTORY = "videos"

STATE_DIRECTORY = ".survey"
MANIFEST_FILE = "plan.json"
WRITE_LOG_FILE = "written"

RESULT_FILE = "findings.json"
DETECTION_CACHE_FILE = "boxes.jsonl"
TRACKS_FILE = "tracks.csv"
VIDEO_FILE = "video.mp4"
