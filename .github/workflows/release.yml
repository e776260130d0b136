name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  pack:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Check that the tag matches package.json
        run: |
          version=$(node -p 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has version $version."
            exit 1
          fi
      - name: Copy the changelog's section
        run: |
          version=${GITHUB_REF_NAME#v}
          notes=$RUNNER_TEMP/release/notes.md
          mkdir -p "$RUNNER_TEMP/release"
          # A release page cannot resolve the changelog's relative links.
          files=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME
          awk -v version="$version" '
            /^## / { inside = ($2 == version || $2 == version ",") && !/not yet released/; next }
            inside
          ' CHANGELOG.md | sed -E "s|\]\(([^):#][^):]*)\)|]($files/\1)|g" > "$notes"
          if ! grep -q . "$notes"; then
            echo "::error::CHANGELOG.md has no section for $version, or calls it not yet released."
            exit 1
          fi
      - name: Pack
        run: |
          npm ci --ignore-scripts
          npm pack --pack-destination "$RUNNER_TEMP/release"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: ${{ runner.temp }}/release

  # This job may write to the repository, so it runs none of the project's dependencies.
  publish:
    needs: pack
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Attach the tarball to the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          tag=$GITHUB_REF_NAME
          tarball=inturn-${tag#v}.tgz
          # The release exists already if the tag was made on GitHub, or if this job runs again.
          if gh release view "$tag" > /dev/null 2>&1; then
            gh release upload "$tag" "$tarball" --clobber
            gh release edit "$tag" --notes-file notes.md
          else
            flags=(--verify-tag --title "inturn ${tag#v}" --notes-file notes.md)
            if [[ $tag == *-* ]]; then flags+=(--prerelease); fi
            gh release create "$tag" "$tarball" "${flags[@]}"
          fi
