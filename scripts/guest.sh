#!/bin/sh
# Makes build/guest/kernel and build/guest/initramfs, for emulated machines that have soft-RoCE.
# Debian's kernel is only unpacked. A guest runs this machine's programs, over a read-only share.
set -eu

folder=$(cd "$(dirname "$0")/.." && pwd)/build/guest
[ ! -f "$folder/initramfs" ] || exit 0
rm -rf "$folder"
mkdir -p "$folder/root/bin" "$folder/root/modules"
cd "$folder"

PATH=$PATH:/usr/sbin:/sbin
package=$(apt-cache depends linux-image-amd64 | sed -n 's/ *Depends: \(linux-image-.*\)/\1/p')
apt-get download -qq "$package" 2>log || { cat log >&2 && exit 1; }
dpkg -x ./*.deb unpacked
[ -d unpacked/lib ] || ln -s usr/lib unpacked/lib
version=${package#linux-image-}
depmod -b unpacked "$version"
cp "unpacked/boot/vmlinuz-$version" kernel

modprobe -d unpacked -S "$version" --show-depends -a virtio_pci virtio_net 9pnet_virtio 9p \
  crc32_generic rdma_rxe xfrm_user | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >order
while read -r module; do
  cp "$module" root/modules
  basename "$module"
done <order >root/modules/order

cp /bin/busybox root/bin
cat >root/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /modules/order); do insmod "/modules/$module"; done
mkdir /host
mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
stty -echo
echo ready
exec chroot /host /usr/bin/env PATH=/usr/bin:/usr/sbin:/bin:/sbin TMPDIR=/run sh 2>/dev/null
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >initramfs.new
rm -r unpacked root ./*.deb
mv initramfs.new initramfs
