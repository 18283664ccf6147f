"""The exceptions that loopcost raises on purpose."""


class LoopcostError(Exception):
    """A problem with the input or the settings. The message gives the cause and what to do."""


class TooLittleData(LoopcostError):
    """Training must wait for more records."""


class BadJob(LoopcostError):
    """The job file is wrong, and no work was done."""


class TooManyRejects(LoopcostError):
    """More of a job's lines were rejected than it allows, and no model was trained."""
