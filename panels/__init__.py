"""The sidebar panels and menus. They only draw, and modify no data."""
