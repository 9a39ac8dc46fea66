#!/usr/bin/env python3
"""Write the coordinate systems of the EPSG dataset (IOGP) as PROJ has them, one on each line.

A horizontal system has its code, the error in metres of its datum's shift to WGS 84 (or ? if no
Helmert shift is known) and its PROJ string. A vertical one has its code, V and the metres in its
unit. A compound one has its code, C and the codes of its two parts.

    make_crs_table.py assets/epsg.txt.gz

pip install pyproj
"""

import gzip
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from pyproj import CRS, database
from pyproj.aoi import AreaOfInterest
from pyproj.enums import PJType
from pyproj.exceptions import CRSError
from pyproj.transformer import TransformerGroup

KINDS = ["PROJECTED_CRS", "GEOGRAPHIC_2D_CRS", "GEOGRAPHIC_3D_CRS", "VERTICAL_CRS", "COMPOUND_CRS"]
NO_SHIFT = ("axisswap", "unitconvert", "noop", "pipeline", "longlat", "cart", "push", "pop")


@cache
def shift(geodetic: str, bounds: tuple[float, float, float, float]) -> tuple[str, str]:
    """The error and the `+towgs84` of the best shift for an area that needs no grid file."""
    area = AreaOfInterest(*bounds)
    try:
        group = TransformerGroup(geodetic, "EPSG:4326", area_of_interest=area, allow_ballpark=False)
    except IndexError:  # pyproj's, where the best shift needs a time
        return "?", ""
    for transformer in group.transformers:
        steps = [
            dict(re.findall(r"(\w+)=?(\S*)", it)) for it in transformer.definition.split("step")
        ]
        shifts = [it for it in steps if it["proj"] not in NO_SHIFT]
        if len(shifts) > 1 or any(it["proj"] != "helmert" or "inv" in it for it in shifts):
            continue
        terms = shifts[0] if shifts else {}
        sign = -1 if terms.get("convention") == "coordinate_frame" else 1
        names = ("x", "y", "z", "rx", "ry", "rz", "s")
        values = [float(terms.get(it, 0)) * (sign if it[0] == "r" else 1) + 0 for it in names]
        listed = ",".join(f"{it:.10g}" for it in (values if any(values[3:]) else values[:3]))
        return f"{max(transformer.accuracy, 0):g}", f" +towgs84={listed}"
    return "?", ""


def line(code: int) -> str:
    warnings.simplefilter("ignore")
    crs = CRS.from_epsg(code)
    if crs.is_compound:
        return f"{code} C {'+'.join(str(it.to_epsg()) for it in crs.sub_crs_list)}\n"
    if crs.is_vertical:
        return f"{code} V {crs.axis_info[0].unit_conversion_factor:.15g}\n"
    try:
        words = crs.to_proj4().replace("+datum=NAD27", "+ellps=clrk66")
    except CRSError:
        return ""
    words = re.sub(r" \+(no_defs|type=crs|towgs84=\S+)", "", words)
    if crs.geodetic_crs is None or crs.area_of_use is None:
        return ""
    error, towgs84 = shift(crs.geodetic_crs.to_wkt(), crs.area_of_use.bounds)
    return f"{code} {error} {words}{'' if '+datum=' in words else towgs84}\n"


if __name__ == "__main__":
    listed = database.query_crs_info("EPSG", [PJType(it) for it in KINDS], allow_deprecated=True)
    # Deprecated codes come last, so that a search by definition finds a current one first.
    codes = [code for _, code in sorted({(it.deprecated, int(it.code)) for it in listed})]
    with ProcessPoolExecutor() as pool:
        table = "".join(pool.map(line, [it for it in codes if it < 32_767], chunksize=200))
    Path(sys.argv[1]).write_bytes(gzip.compress(table.encode(), mtime=0))
