# Formulas over the band vocabulary. The first sixteen are those of Sharma and Hara 2021 (J. Imaging 7(2):30), whose
# table misprints GCI and ARVI. Other catalogues give some of these names to other formulas.
ARVI: {title: Atmospherically resistant vegetation index, formula: (nir - (2 * red - blue)) / (nir + (2 * red - blue))}
EVI: {title: Enhanced vegetation index, formula: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)}
GARI:
  title: Green atmospherically resistant index
  formula: (nir - (green - 1.7 * (blue - red))) / (nir + (green - 1.7 * (blue - red)))
GCI: {title: Green chlorophyll index, formula: nir / green - 1}
GLI: {title: Green leaf index, formula: (2 * green - red - blue) / (2 * green + red + blue)}
GNDVI: {title: Green normalised difference vegetation index, formula: (nir - green) / (nir + green)}
GRVI: {title: Green-red vegetation index, formula: (green - red) / (green + red)}
MRENDVI: {title: Modified red-edge NDVI, formula: (rededge3 - rededge1) / (rededge3 + rededge1 - 2 * blue)}
MRESR: {title: Modified red-edge simple ratio, formula: (rededge3 - blue) / (rededge1 - blue)}
MSAVI:
  title: Modified soil-adjusted vegetation index
  formula: (2 * nir + 1 - sqrt((2 * nir + 1) ** 2 - 8 * (nir - red))) / 2
NDVI: {title: Normalised difference vegetation index, formula: (nir - red) / (nir + red)}
OSAVI: {title: Optimised soil-adjusted vegetation index, formula: (nir - red) / (nir + red + 0.16)}
RENDVI: {title: Red-edge NDVI, formula: (rededge3 - rededge1) / (rededge3 + rededge1)}
SAVI: {title: Soil-adjusted vegetation index, formula: 1.5 * (nir - red) / (nir + red + 0.5)}
SIPI: {title: Structure-insensitive pigment index, formula: (nir - blue) / (nir - red)}
VARI: {title: Visible atmospherically resistant index, formula: (green - red) / (green + red - blue)}

MNDWI: {title: Modified normalised difference water index, formula: (green - swir16) / (green + swir16)}
NBR: {title: Normalised burn ratio, formula: (nir - swir22) / (nir + swir22)}
NDMI: {title: Normalised difference moisture index, formula: (nir - swir16) / (nir + swir16)}
NDSI: {title: Normalised difference snow index, formula: (green - swir16) / (green + swir16)}
NDWI: {title: Normalised difference water index, formula: (green - nir) / (green + nir)}

vv_db: {title: VV backscatter, formula: 10 * log10(vv), units: dB}
vh_db: {title: VH backscatter, formula: 10 * log10(vh), units: dB}
hh_db: {title: HH backscatter, formula: 10 * log10(hh), units: dB}
hv_db: {title: HV backscatter, formula: 10 * log10(hv), units: dB}
