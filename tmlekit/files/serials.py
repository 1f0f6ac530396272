"""Dates that Stata, SPSS, SAS and Excel hold as counts since an epoch."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tmlekit._base.arrays import Floats

MILLISECONDS_IN = {"milliseconds": 1, "leap milliseconds": 1, "seconds": 1_000, "days": 86_400_000}
MONTHS_IN = {"months": 1, "quarters": 3, "half-years": 6}
STATA_WEEKS = 52  # in every year, whose last week takes the days that are over

Step = Literal["milliseconds", "leap milliseconds", "seconds", "days", "weeks", "months", "quarters", "half-years"]


@dataclass(frozen=True)
class Serial:
    """How a program counts time."""

    step: Step
    epoch: str | None = "1960-01-01"  # None for a duration

    def read(self, counts: Floats) -> Any:
        """The dates, or durations, that some counts stand for."""
        if self.step in MONTHS_IN:
            since = (np.floor(counts) * MONTHS_IN[self.step]).astype("timedelta64[M]")
            return (np.datetime64(self.epoch, "M") + since).astype("datetime64[us]")
        if self.step == "weeks":
            years, weeks = np.divmod(np.floor(counts), STATA_WEEKS)
            new_year = (np.datetime64(self.epoch, "Y") + years.astype("timedelta64[Y]")).astype("datetime64[us]")
            return new_year + (7 * weeks).astype("timedelta64[D]")
        since = np.rint(counts * MILLISECONDS_IN[self.step]).astype("timedelta64[ms]")
        if self.step == "leap milliseconds":
            since = since.astype("timedelta64[m]")  # all leap seconds together come to less than a minute
        since = since.astype("timedelta64[us]")
        return since if self.epoch is None else np.datetime64(self.epoch) + since


NAMED_SERIALS = {"excel": Serial("days", "1899-12-30"), "sas": Serial("days"), "stata": Serial("days")}

# By each program's families of display formats. The first pattern that fits decides.
STATA = {
    r"%-?t?d.*": Serial("days"),
    r"%-?tc.*": Serial("milliseconds"),
    r"%-?tC.*": Serial("leap milliseconds"),
    r"%-?tw.*": Serial("weeks"),
    r"%-?tm.*": Serial("months"),
    r"%-?tq.*": Serial("quarters"),
    r"%-?th.*": Serial("half-years"),
}
SPSS = {
    r"(?i:[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*": Serial("seconds", "1582-10-14"),
    r"(?i:[DM]?TIME)[\d.]*": Serial("seconds", None),
}
SAS = {
    r"(?i:DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*|(B|E|IS)8601(D[NTXZ]|LX)"
    r"|[A-Z]{3}DFDT)[\d.]*": Serial("seconds"),
    r"(?i:TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM(E|AP)|(B|E|IS)8601(T[MXZ]|LZ))[\d.]*": Serial("seconds", None),
    r"(?i:DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY"
    r"|QTRR?|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON|YYQZ|YYWEEK[UVW]|NENGO|MINGUO|HDATE|HEBDATE|NLDATE[A-Z]*"
    r"|(B|E|IS)8601DA|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX))[\d.]*": Serial("days"),
}
FORMATS = {".dta": STATA, ".sav": SPSS, ".zsav": SPSS, ".por": SPSS, ".sas7bdat": SAS, ".xpt": SAS}


def serial_of(suffix: str, display_format: str | None) -> Serial | None:
    """How a column counts time, by the format in which its program shows it; None for plain numbers."""
    fitting = (serial for pattern, serial in FORMATS[suffix].items() if re.fullmatch(pattern, display_format or ""))
    return next(fitting, None)
