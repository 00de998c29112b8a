"""Model folders: pack, load, translate, parse."""
